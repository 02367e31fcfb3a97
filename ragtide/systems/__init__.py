"""The systems under test: retrievers, generators, and services that do both."""
