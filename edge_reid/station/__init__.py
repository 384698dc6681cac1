"""Cameras, the HTTP service and its page, and the checks of a board."""
