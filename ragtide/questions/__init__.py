"""Question sets: writing them from documents, and following them as the documents change."""
