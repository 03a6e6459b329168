"""Our answers, as mail: the agent's words, our own blocks and the files."""
