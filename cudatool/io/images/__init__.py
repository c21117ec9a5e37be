"""Reads and writes the image formats, with their metadata."""
