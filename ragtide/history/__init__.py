"""The store: parquet tables, their commit, and the journal of unfinished runs."""
