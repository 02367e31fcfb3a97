"""The example suite. It installs as `ragtide.example`, for `ragtide init` to copy."""
