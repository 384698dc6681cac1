"""The model file, its runtimes, and the way from a photo to its codes."""
