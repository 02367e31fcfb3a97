"""What the stages of a run share: its context, resuming, shards, and the cluster."""
