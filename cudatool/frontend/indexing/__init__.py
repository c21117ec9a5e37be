"""Analyzes the array indices of a kernel. The analysis is heuristic, and treats what it cannot follow as unknown."""
