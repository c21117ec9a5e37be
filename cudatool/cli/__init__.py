"""Defines the command-line interface. A command imports NumPy only when it runs, so `--help` stays fast."""
