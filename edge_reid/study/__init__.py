"""The protocol and the analyses of the paper on heterogeneous ensembles."""
