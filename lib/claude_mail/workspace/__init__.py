"""Where a run works: its lock and its checkpoints."""
