"""Reads and writes JPEG."""
