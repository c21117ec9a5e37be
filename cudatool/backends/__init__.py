"""This package compiles and runs CUDA kernels on a device, independently of any operation."""
