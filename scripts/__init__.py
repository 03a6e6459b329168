"""What a checkout needs and an installed claude-mail does not."""
