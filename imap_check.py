#!/usr/bin/env python3
"""Unseen mail and each lock's verdict, changing nothing: `claude-mail check`."""

from scripts.launch import launch

if __name__ == "__main__":
    launch("check")
