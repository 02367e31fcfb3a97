"""Running suites unattended: ragtide's own Prefect server, the watcher of syncs, and notifications."""
