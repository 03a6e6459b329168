"""demo: the whole loop on loopback, in a folder that is deleted afterwards."""

import tempfile
import textwrap
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from claude_mail.cli.output import Result, paint, progress, write
from claude_mail.cli.parser import advice
from claude_mail.errors import Problem
from claude_mail.text import printable

if TYPE_CHECKING:
    from claude_mail.demo.story import Scene

_LOCKS = ("allowlist", "phrase", "auth")
_MARKS = {True: paint("pass", "green"), False: paint("FAIL", "red"), None: "undecided"}
_WIDTH = 90


def add_demo(parser: ArgumentParser) -> None:
    parser.add_argument("question", nargs="*", help="ask this, in place of the usual story")
    parser.add_argument("--stand-in", action="store_true", help="do not use claude, even if it is logged in")


def run_demo(args: Namespace) -> Result:
    try:
        from claude_mail.demo import agent as agents
        from claude_mail.demo.story import Story
        from claude_mail.demo.world import World
    except ModuleNotFoundError as error:
        raise Problem(f"the demo needs {error.name}: install claude-mail with its [demo] extra") from None

    def say(text: str) -> None:
        if not args.json:
            write(text)

    question = printable(" ".join(args.question)).strip()
    steps: list[Scene] = []
    with tempfile.TemporaryDirectory(prefix="claude-mail-") as folder, World(Path(folder)) as world:
        with progress("Looking for claude"):
            agent = agents.choose(world, try_claude=not args.stand_in)
        say(f"IMAP, SMTP and DNS are running on 127.0.0.1. The bot is {world.bot}.")
        say(f"The agent is {'your claude' if agent.name == 'claude' else 'a stand-in'}, {agent.detail}.")
        story = Story(world, agent)
        pending = story.steps(question)
        while True:
            with progress("Running a pass"):
                step = next(pending, None)
            if step is None:
                break
            steps.append(step)
            say(_scene(len(steps), step))
    if not story.project.has_git and not question:
        say("\nThe edit, the held push and its approval were skipped: they need git.")
    data = {"agent": agent.name, "agent_detail": agent.detail, "steps": steps}
    return Result(data, advice("\nTo connect a real mailbox, run `claude-mail setup`.", args))


def _scene(number: int, step: "Scene") -> str:
    locks = [check for check in step.checks if check.lock in _LOCKS or check.ok is False]
    marks = ", ".join(f"{check.lock} {_MARKS[check.ok]}" for check in locks)
    lines = [paint(f"From: {step.sender}   Subject: {step.subject}", "dim"), step.body, ""]
    lines.append(
        f"{marks}: " + ("accepted" if step.verdict == "pass" else "ignored, with no run and no reply")
    )
    # The reason's first sentence: the rest is advice for the owner of a real mailbox.
    reasons = [check.detail.partition(". ")[0] for check in locks if check.lock == "auth" or not check.ok]
    lines += [paint(textwrap.fill(reason, _WIDTH), "dim") for reason in reasons]
    if step.correction:
        lines += ["", paint("And while the agent works:", "dim"), step.correction]
    lines += [f"\n{textwrap.indent(reply, '    ')}" for reply in step.replies]
    if step.pushes is not None:
        lines.append(f"\nPushes that reached the remote: {step.pushes}")
    return f"\n{paint(f'{number}. {step.title}', 'bold')}\n" + textwrap.indent("\n".join(lines), "   ")
