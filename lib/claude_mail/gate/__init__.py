"""The locks and their evidence. No I/O but a resolver and gpg."""
