"""What a run may read, write and execute, and what waits for a go."""
