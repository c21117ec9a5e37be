"""Computes and draws how a grid of thread blocks covers an array. It needs no device."""
