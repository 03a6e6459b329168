"""What the benchmarks of the pass share: a mailbox on Dovecot, an instant agent, and a stopwatch."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from claude_mail.config import envfile  # noqa: E402
from claude_mail.demo.world import World  # noqa: E402
from support.dovecot import Dovecot  # noqa: E402
from support.proxy import Proxy  # noqa: E402

TOOLS = ROOT / ".tools"
INSTALLED = str(Path(sys.executable).with_name("claude-mail"))
_AGENT = """#!/bin/sh
read -r request
{pause}
echo '{{"type":"result","subtype":"success","is_error":false,"total_cost_usd":0.01,"result":"{answer}"}}'
"""


class Row(NamedTuple):
    work: str
    ours: str
    against: str
    result: str


class Cost(NamedTuple):
    ms: float
    mb: float


@contextmanager
def mailbox(delay: float = 0.0, tls: str = "tls", **settings: object) -> Iterator[World]:
    """`delay` is the round trip that proxies add to IMAP and SMTP."""
    with ExitStack() as stack:
        world = stack.enter_context(
            World(Path(stack.enter_context(tempfile.TemporaryDirectory())), Dovecot, tls)
        )
        world.configure(MAX_RUNS_PER_HOUR=100_000, **settings)
        set_agent(world)
        for name, server in {"IMAP_PORT": world.imap, "SMTP_PORT": world.smtp}.items() if delay else ():
            world.configure(**{name: stack.enter_context(Proxy(server.port, delay)).port})
        yield world


def set_agent(world: World, seconds: float = 0, answer: str = "All done.") -> None:
    program = world.folder / "agent"
    program.write_text(_AGENT.format(pause=f"sleep {seconds}" if seconds else "", answer=answer))
    program.chmod(0o755)
    world.configure(CLAUDE_BIN=program)


def peer_environ(world: World) -> dict[str, str]:
    """A peer reads no settings file, so it is handed the same values."""
    return world.environ() | envfile.read(world.env_file) | {"NODE_EXTRA_CA_CERTS": str(world.ca_file)}


def run(argv: Sequence[str], env: Mapping[str, str]) -> Cost:
    """GNU time reports the peak memory, since our own would count in that of a child forked from here."""
    began = time.perf_counter()
    done = subprocess.run(["/usr/bin/time", "-f", "%M", *argv], env=env, capture_output=True, text=True)
    took = time.perf_counter() - began
    assert done.returncode == 0, done.stderr
    return Cost(took * 1000, int(done.stderr.split()[-1]) / 1024)


def side_by_side(contenders: Mapping[str, Callable[[], Cost]], rounds: int) -> dict[str, Cost]:
    """Medians, taking turns, after one round that warms each up."""
    costs = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds + 1)][1:]
    columns = {name: zip(*(row[name] for row in costs), strict=True) for name in contenders}
    return {name: Cost(*map(statistics.median, values)) for name, values in columns.items()}


def compile_bytecode() -> None:
    """As an installer does."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    subprocess.run([sys.executable, "-m", "compileall", "-q", ROOT / "lib"], env=env, check=True)
