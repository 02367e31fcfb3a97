"""Scoring and statistics. Nothing here calls a model or touches a store."""
