"""The embedded models: their weights, and the runtime that runs them."""
