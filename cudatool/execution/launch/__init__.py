"""Launches one user kernel of any signature, with arguments that are passed by name."""
