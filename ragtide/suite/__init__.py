"""A suite: what to evaluate and how, as one TOML file."""
