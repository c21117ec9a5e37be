"""Reads and writes PNG and animated PNG."""
