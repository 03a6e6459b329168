"""IMAP, SMTP, and reading and composing messages: the only code that sees wire bytes."""
