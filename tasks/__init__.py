"""The stages of an evaluation, one Prefect task per file."""
