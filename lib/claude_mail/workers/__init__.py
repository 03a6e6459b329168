"""Workers turn a request into an answer: claude, codex or a pipeline, under one set of rails."""
