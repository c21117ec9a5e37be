"""Turns the simulator's counters into occupancy and findings, and formats them as text, JSON or HTML."""
