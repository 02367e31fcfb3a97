"""Sweeps: a grid of settings, and how each has done on the questions so far."""
