"""Implements the server, which runs commands for `cudatool.client` with Python, CUDA and kernels loaded."""
