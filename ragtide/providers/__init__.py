"""Everything that talks to a model or a knowledge base."""
