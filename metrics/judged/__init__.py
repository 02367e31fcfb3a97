"""Metrics that a judge scores: rubrics as data, prompts, and reading replies."""
