"""Nets, losses and the training loop."""
