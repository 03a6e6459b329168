"""State as the released commit's own code stores it. Its source comes from this repository's history."""

import io
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest

from support import stand_in as agent
from support.talk import quoting

COMMIT = "59ae894"


def unpack(folder):
    archive = subprocess.run(
        ["git", "archive", COMMIT, "lib"], cwd=Path(__file__).parents[2], capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"this copy has no git history, so it lacks the released commit {COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        for member in filter(tarfile.TarInfo.isfile, files):
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(files.extractfile(member).read())
    return folder / "lib"


def store_state(world, library):
    """An edit, a list that was used, an open list, a paused run, an ignored mail and an unsent answer."""

    def ask(body, *steps, **options):
        agent.script(world, *steps)
        raw = world.ask(body, **options)
        env = world.environ() | {"PYTHONPATH": str(library)}
        subprocess.run(
            [sys.executable, "-m", "claude_mail", "poll"], env=env, capture_output=True, timeout=60
        )
        return raw

    def command(word):
        return agent.call("Bash", command=f"echo {word} >> ../ran")

    world.configure(CLAUDE_PERMISSION_MODE="acceptEdits")
    (world.workspace / "notes").write_text("old\n")
    first = ask("Edit", agent.call("Write", file_path="notes", content="new\n"), agent.say("Edited."))
    ask("Hold one", command("used"), agent.say("Held."))
    ask(
        quoting(world.sent[-1], "go"),
        command("one"),
        command("two"),
        agent.say("Held."),
        reply_to=world.sent[-1],
    )
    ask("Pause", command("three"), agent.usage_limit(time.time() + 7200))
    world.ask("Forged", sign=False)
    world.smtp.refuse = "451 later"
    ask("Unsent", agent.say("The unsent answer."))
    world.smtp.refuse = None
    return first
