"""Runs one operation on many files: planning, scheduling and the worker pool."""
