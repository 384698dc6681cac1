"""Speed and accuracy targets, each printed beside its peer."""
