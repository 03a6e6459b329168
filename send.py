#!/usr/bin/env python3
"""One mail, `send.py TO SUBJECT < body`: `claude-mail send`."""

from scripts.launch import launch

if __name__ == "__main__":
    launch("send")
