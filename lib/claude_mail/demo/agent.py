"""Which agent answers in the demo. The user's settings file is never read, only their environment."""

import os
import shlex
import sys
from pathlib import Path
from typing import NamedTuple

from claude_mail.agents.claude.launch import probe
from claude_mail.config.values import Values
from claude_mail.demo import stand_in
from claude_mail.demo.world import World

# What finds claude and its login.
_KEPT = ("HOME", "USER", "TMPDIR", "SHELL", "CLAUDE_MODEL", "CLAUDE_CODE_OAUTH_TOKEN", "AGENT_ENV")


class Agent(NamedTuple):
    name: str  # claude or stand-in
    detail: str  # claude's version, or why it is not used
    environ: dict[str, str]  # for the passes


def choose(world: World, try_claude: bool) -> Agent:
    # With a scratch HOME, Python would not find a claude-mail that `pip install --user` put in the real one.
    environ = {"PATH": os.environ.get("PATH", os.defpath), "PYTHONPATH": str(Path(__file__).parents[2])}
    why = "as you asked"
    if try_claude:
        names = (*_KEPT, *Values(os.environ).words("AGENT_ENV"))
        users = {name: os.environ[name] for name in names if name in os.environ}
        program = os.environ.get("CLAUDE_BIN") or "claude"
        users["CLAUDE_BIN"] = os.path.abspath(os.path.expanduser(program)) if "/" in program else program
        found = probe(world.settings(users))
        if not found.path:
            why = "because claude is not installed"
        elif found.too_old:
            why = f"because claude {found.version} is too old"
        elif not found.logged_in:
            why = "because claude is not logged in"
        else:
            return Agent("claude", found.version, environ | users)
    return Agent("stand-in", why, environ | {"CLAUDE_BIN": str(_install_stand_in(world.folder / "stand-in"))})


def _install_stand_in(folder: Path) -> Path:
    folder.mkdir()
    program = folder / "claude"
    command = shlex.join([sys.executable, "-IS", stand_in.__file__, str(folder)])
    program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    program.chmod(0o755)
    return program
