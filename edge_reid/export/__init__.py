"""A run becomes a model file: convert, quantize, verify."""
