"""The commands that analyze kernels, and the installer."""
