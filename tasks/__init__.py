"""The stages of an evaluation, one Prefect task a file."""
