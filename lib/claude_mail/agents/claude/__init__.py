"""Claude Code, over stream-json."""

from claude_mail.agents.claude.inventory import Inventory, take_inventory
from claude_mail.agents.claude.launch import Probe, probe, run

__all__ = ["Inventory", "Probe", "probe", "run", "take_inventory"]
