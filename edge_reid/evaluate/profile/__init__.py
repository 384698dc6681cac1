"""Latency, size, memory and accuracy of every subset of a model's members."""
