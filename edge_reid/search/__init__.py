"""Hamming kernels, the index, verification and the decision."""
