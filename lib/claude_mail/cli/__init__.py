"""The command line: parse arguments, call the core, print one result as text or JSON.

A command NAME is `run_NAME(args) -> Result | None` in its module, beside an optional
`add_NAME(parser)`. Only the module of the command that was asked for is imported.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from claude_mail.errors import Problem, UsageError
from claude_mail.text import printable


def main(argv: Sequence[str] | None = None, checkout: Path | None = None) -> int:
    """`checkout` is given by a checkout's own scripts, whose `.env` then counts."""
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        if words in (["poll"], ["poll", "--quiet"]):  # each tick: not worth loading a parser for
            from claude_mail.cli.tick import tick

            tick(checkout, quiet=len(words) > 1)
        from claude_mail.cli.parser import run

        return run(words, checkout)
    except Problem as problem:
        print(f"claude-mail: {printable(str(problem))}", file=sys.stderr)
        return 2 if isinstance(problem, UsageError) else 1
    except BrokenPipeError:  # `claude-mail list | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        print(f"claude-mail: {printable(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
