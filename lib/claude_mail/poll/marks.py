"""The IMAP keywords that the pass sets, where the server keeps keywords."""

IGNORED = "ClaudeMailIgnored"
STARTED = "ClaudeMailStarted"  # outlives the journal, so that losing that cannot start a request twice
