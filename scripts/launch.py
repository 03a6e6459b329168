"""Start claude-mail from this checkout, whose `.env` then counts.

Any Python 3 can parse this file and the scripts that import it. One that is too old, or that lacks
our packages, hands over to run.sh, which uses .venv or says how to get a newer Python.
"""

import os
import sys
from importlib.machinery import PathFinder

ROOT = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
_PACKAGES = ("imapclient", "dotenv", "dkim", "selectolax")  # nobody has all of these by chance


def launch(*command: str) -> None:
    words = [*command, *sys.argv[1:]]
    if sys.version_info[:2] < (3, 11) or not all(map(PathFinder.find_spec, _PACKAGES)):
        if os.path.realpath(sys.prefix) == os.path.realpath(os.path.join(ROOT, ".venv")):
            sys.exit(f"claude-mail: {sys.prefix} has lost its packages: delete it, and run ./run.sh again")
        os.execv("/bin/sh", ["sh", os.path.join(ROOT, "run.sh"), *words])
    if not sys.flags.safe_path:
        del sys.path[0]  # the script's folder, where a stray json.py would shadow the real one
    sys.path.insert(0, os.path.join(ROOT, "lib"))

    from pathlib import Path

    from claude_mail.cli import main

    sys.exit(main(words, checkout=Path(ROOT)))


if __name__ == "__main__":
    launch()
