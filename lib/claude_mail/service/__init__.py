"""Getting the service running, and finding out why it is not: setup, schedulers and doctor."""
