"""Recognise individual objects from one photograph."""
