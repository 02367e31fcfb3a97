"""Every paid call: the session with its journal and budget, limits, retries, and connections."""
