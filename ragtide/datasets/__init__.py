"""Reading datasets and documents, and writing a run's items as a table."""
