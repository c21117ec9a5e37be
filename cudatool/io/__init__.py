"""Reads and writes files. No module in this package depends on devices or operations."""
