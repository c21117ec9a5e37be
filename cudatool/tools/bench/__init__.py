"""Verifies and times kernels and baseline libraries, and compares them with the GPU's peak throughput."""
