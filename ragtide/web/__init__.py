"""`ragtide ui`: the store as pages on loopback."""
