"""Reads CUDA source files that were written for nvcc. This package depends only on `core`."""
