"""This package runs NVIDIA's compilers and caches their output."""
