"""The protocol and analyses of the paper on CNN ensembles."""
