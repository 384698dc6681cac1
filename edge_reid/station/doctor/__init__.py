"""What is wrong with this machine, and how to fix it. None of it imports numpy, which may be."""
