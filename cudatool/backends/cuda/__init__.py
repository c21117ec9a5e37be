"""This package implements the GPU device with PyCUDA and the driver API."""
