"""The documents of a knowledge base's folder."""
