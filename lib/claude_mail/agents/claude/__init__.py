"""Claude Code, over stream-json."""

from claude_mail.agents.claude.launch import Probe, probe, run

__all__ = ["Probe", "probe", "run"]
