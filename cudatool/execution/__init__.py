"""Runs a job on a device or the CPU: upload, launch, download and verification, with the time of each stage."""
