"""Renders a profile as one self-contained HTML file."""
