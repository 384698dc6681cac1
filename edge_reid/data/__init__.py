"""Data set layouts, splits and the simulator."""
