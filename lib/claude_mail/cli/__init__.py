"""The command line: parse arguments, call the core, print one result as text or JSON.

A command NAME is `run_NAME(args) -> Result | None` in its module, beside an optional
`add_NAME(parser)`. Only the module of the command that was asked for is imported.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace

from claude_mail.errors import Problem, UsageError


def main(argv: Sequence[str] | None = None, checkout: Path | None = None) -> int:
    """`checkout` is given by a checkout's own scripts, whose `.env` then counts."""
    words = list(sys.argv[1:] if argv is None else argv)
    args = SimpleNamespace(json=False, identity=None, verbose=False, quiet=False, checkout=checkout)
    try:
        if words[:1] == ["poll"] and {*words[1:]} <= {"--quiet", "--linger"}:  # worth no parser
            from claude_mail.cli.tick import tick

            tick(checkout, quiet="--quiet" in words, linger="--linger" in words)
        from claude_mail.cli.parser import run

        return run(words, args)
    except BrokenPipeError:  # `claude-mail list | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (Problem, OSError) as problem:
        from claude_mail.cli.output import as_typed, tell

        tell(f"claude-mail: {as_typed(str(problem), args.checkout, args.identity)}")
        return 2 if isinstance(problem, UsageError) else 1
    except KeyboardInterrupt:
        return 130
