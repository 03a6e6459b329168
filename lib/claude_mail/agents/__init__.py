"""The agents that take a job, and what they are told."""
