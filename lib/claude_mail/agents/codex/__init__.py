"""Codex, under a permission profile."""

from claude_mail.agents.codex.launch import run

__all__ = ["run"]
