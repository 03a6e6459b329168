"""With the real claude and a mock model: what the owner's skills add to a run, and listing their sessions."""

import json
import resource
import statistics
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from rig import TOOLS, Row

from claude_mail.agents import claude
from claude_mail.agents.claude import sessions
from claude_mail.job import Ending
from support.mock_api import MockApi
from support.rig import Rig, write

ROUNDS = 21
SKILLS = 50


def real_claude() -> Path:
    found = TOOLS.glob("node_modules/@anthropic-ai/claude-code-*/claude")
    return min(found, key=lambda path: "musl" in path.parent.name)


@contextmanager
def scratch_home() -> Iterator[Rig]:
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        yield Rig(Path(folder), patch)


def cpu_seconds() -> float:
    """A run's time on the clock varies by far more than what is measured here."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.thread_time() + children.ru_utime + children.ru_stime


def fifty_skills(delay: float = 0) -> Iterator[Row]:
    """Whole runs, taking turns, in our CPU time and claude's. Each skill has 4 kB of text and a script."""
    with scratch_home() as rig, MockApi() as api:
        api.attach(rig, real_claude())
        aside, in_use = rig.home / "skills", rig.home / ".claude/skills"
        in_use.parent.mkdir()
        for number in range(SKILLS):
            front = f"---\nname: job-{number}\ndescription: Does job {number}, when asked for it.\n---\n"
            write(aside / f"job-{number}/SKILL.md", front + "Do the next step, and check it.\n" * 128)
            write(aside / f"job-{number}/scripts/run.sh", "true\n")

        def timed() -> float:
            job = rig.job(scratch=rig.settings().state_dir / "runs" / uuid.uuid4().hex)
            began = cpu_seconds()
            assert claude.run(job, rig.supervisor).ending is Ending.DONE
            return (cpu_seconds() - began) * 1000

        pairs = []
        for _ in range(ROUNDS + 1):
            without = timed()
            aside.rename(in_use)
            pairs.append((timed(), without))
            in_use.rename(aside)
        assert f"owner:job-{SKILLS - 1}" in api.seen
    ours, bare = map(statistics.median, zip(*pairs[1:], strict=True))
    added = statistics.median(a - b for a, b in pairs[1:])
    yield Row(
        f"CPU of a run with {SKILLS} skills", f"{ours:.0f} ms", f"none: {bare:.0f} ms", f"{added:+.0f} ms"
    )


def large_sessions(delay: float = 0) -> Iterator[Row]:
    def listing(turns: int) -> float:
        with scratch_home() as rig:
            spoken = [{"type": role, "cwd": "/work", "message": {"role": role, "content": "Words. " * 700}}
                      for role in ("user", "assistant")]  # fmt: skip
            turn = "".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in spoken)
            for _ in range(10):
                write(rig.home / f".claude/projects/-work/{uuid.uuid4()}.jsonl", turn * turns)
            settings, began = rig.settings(), time.perf_counter()
            assert len(sessions.recent(settings)) == 10
            return (time.perf_counter() - began) * 1000

    small, large = listing(200), listing(2000)
    yield Row(
        "Listing 10 sessions of 20 MB", f"{large:.0f} ms", f"2 MB: {small:.0f} ms", f"{large / small:.1f}x"
    )
