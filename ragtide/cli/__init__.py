"""The `ragtide` command."""
