"""The flows: evaluation, calibration, imports, and triggered runs."""
