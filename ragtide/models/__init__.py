"""Chat and embedding models, by vendor."""
