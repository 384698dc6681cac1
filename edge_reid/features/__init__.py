"""Kernels that turn pixels into a member's input."""
