"""Metrics and calibration, over any encoder."""
