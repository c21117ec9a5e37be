"""Reads and writes array formats: .npy, raw binary, Matrix Market, and containers of named arrays."""
