"""Readers of users' datasets and documents."""
