#!/usr/bin/env python3
"""One pass over the mailbox: `claude-mail poll`."""

from scripts.launch import launch

if __name__ == "__main__":
    launch("poll")
