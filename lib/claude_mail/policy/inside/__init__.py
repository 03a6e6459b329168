"""Programs that run inside the sandbox. Each is copied there alone, so it imports nothing of ours."""
