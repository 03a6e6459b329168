"""Child processes: starting them within bounds, and ending all that they started."""

from claude_mail.process.child import MAX_OUTPUT, Child, Finished, ask, environment, find, run
from claude_mail.process.descendants import MARKER, end_orphans

__all__ = ["MARKER", "MAX_OUTPUT", "Child", "Finished", "ask", "end_orphans", "environment", "find", "run"]
