"""Tests a user kernel on edge-case shapes, and diagnoses its failures."""
