"""Checkpoints of a workspace: what a run changed, and how to put it back. `store` is the way in."""
