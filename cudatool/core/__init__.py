"""Defines the array specs, regions, geometry, errors and reports that every layer uses."""
