"""One request: from its start to a stored answer."""
