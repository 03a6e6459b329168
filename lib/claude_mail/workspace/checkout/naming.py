"""Names of files in a sentence."""

from collections.abc import Sequence

from claude_mail.text import one_line


def some(names: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(one_line(name, 400) for name in names[:most])
    return shown + f" and {len(names) - most:,} more" * (len(names) > most)
