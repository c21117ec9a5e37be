"""Reads a user's CUDA source: declarations, index analysis and parameter binding."""
