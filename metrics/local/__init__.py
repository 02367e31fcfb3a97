"""The embedded judge's scoring."""
