"""Defines the operations: their input validation, their NumPy reference and the plans that launch their kernels."""
