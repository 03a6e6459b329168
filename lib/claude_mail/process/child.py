"""Starts each agent and command: in its own session, with a set environment, a clock and bounded output.

However a child ends, nothing that it started outlives it. Starting one raises OSError if it cannot run.
"""

import io
import os
import pwd
import selectors
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple, Self, cast

from claude_mail.config.settings import Settings
from claude_mail.job import Ending
from claude_mail.process import descendants
from claude_mail.process.descendants import MARKER

MAX_OUTPUT = 10_000_000
MAX_STDERR = 64_000  # its end is kept, where the cause usually stands
_ENDS = 32_000
_BEAT = 0.1  # how soon a halt or the timeout is noticed
_GAP = 3.0  # between two beats: the machine slept, or we were suspended
_CENSUS = 1.0
# fmt: off
_INHERITED = (
    "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "SHELL", "SSL_CERT_FILE", "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
)
_INSTALL_PLACES = (
    "~/.local/bin", "~/.claude/local", "~/.npm-global/bin", "~/.bun/bin", "~/.volta/bin", "~/.cargo/bin",
    "/opt/homebrew/bin", "/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin",
)
# fmt: on


def environment(settings: Settings) -> dict[str, str]:
    """What any child may know. The login token is not here: only claude is given that."""
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    # A scheduler's PATH is nearly empty. A relative entry would find programs that the agent wrote.
    places = [*settings.agent_path.split(":"), *os.environ.get("PATH", "").split(":"), *_INSTALL_PLACES]
    env["PATH"] = ":".join(dict.fromkeys(filter(os.path.isabs, map(os.path.expanduser, places))))
    env["HOME"] = os.path.expanduser("~")
    env["USER"] = env["LOGNAME"] = os.environ.get("USER") or _user()  # claude finds its login by it
    return env | settings.agent_env


def find(program: str, settings: Settings) -> str:
    """Its path, as a child would find it; empty if it is missing."""
    return shutil.which(program, path=environment(settings)["PATH"]) or ""


def _user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # a container's user may have no name
        return str(os.getuid())


class Clock:
    """Seconds of work. It has to be ticked often, for it takes a long silence to be sleep."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._last = time.monotonic()

    def tick(self) -> float:
        now = time.monotonic()
        if 0 < now - self._last < _GAP:
            self.seconds += now - self._last
        self._last = max(now, self._last)
        return self.seconds

    def set(self, seconds: float, after: float = 0.0) -> None:
        """Go on from `seconds`, once `after` seconds have passed."""
        self.seconds, self._last = seconds, time.monotonic() + after

    @contextmanager
    def stopped(self) -> Iterator[None]:
        seconds = self.tick()
        try:
            yield
        finally:
            self.set(seconds)


class Overlong(bytes):
    """The two ends of a line that was too long to keep, with a NUL between them."""


class Child:
    """A context manager. `code` is set on leaving it, and is negative for a signal.

    `scratch` names the request, so it may have one child at a time.
    """

    def __init__(
        self,
        argv: Sequence[str],
        *,
        cwd: Path | str,
        env: Mapping[str, str],
        scratch: Path,
        halt: threading.Event,
        timeout: float,
        merge_stderr: bool = False,
    ) -> None:
        self.clock = Clock()
        self.code = 0
        self.stderr = b""
        self.stopped: Ending | None = None  # HALTED or TIMED_OUT, if we ended it
        self._scratch, self._halt, self._timeout = scratch, halt, timeout
        self._unsent = bytearray()
        self._closing = False
        scratch.mkdir(0o700, parents=True, exist_ok=True)
        self._process = subprocess.Popen(
            argv,
            cwd=cwd,
            env={**env, MARKER: descendants.mark(scratch)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self.pid = self._process.pid
        descendants.enrol(scratch, {self.pid: time.time()})
        self._stdin = cast(IO[bytes], self._process.stdin)
        os.set_blocking(self._stdin.fileno(), False)
        self._selector = selectors.PollSelector()
        for pipe in filter(None, (self._process.stdout, self._process.stderr)):
            self._selector.register(pipe, selectors.EVENT_READ)
        # The end of its output does not show the exit: a daemon may have inherited the pipe.
        self._exit, exit_signal = os.pipe()
        self._selector.register(self._exit, selectors.EVENT_READ)
        self._waiter = threading.Thread(target=self._wait, args=(exit_signal,), daemon=True)
        self._waiter.start()
        self._ended = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end()
        for pipe in filter(None, (self._stdin, self._process.stdout, self._process.stderr)):
            pipe.close()
        os.close(self._exit)

    def send(self, data: bytes, last: bool = False) -> None:
        """Never blocks: it is written while the output is read. `last` closes stdin after it."""
        if not self._closing:
            if self._stdin.fileno() not in self._selector.get_map():
                self._selector.register(self._stdin, selectors.EVENT_WRITE)
            self._unsent += data
            self._closing = last

    @property
    def listening(self) -> bool:
        return not (self._closing or self._ended)

    def has_strays(self) -> bool:
        """Whether a process is alive that was left behind by one that has ended."""
        return descendants.has_strays(self._scratch, self.pid)

    def chunks(self) -> Iterator[bytes]:
        """Its stdout until it ends or is ended, with an empty chunk for each quiet beat."""
        counted = time.monotonic()
        while not self._ended:
            if self._halt.is_set() or self.clock.tick() > self._timeout:
                self.stopped = Ending.HALTED if self._halt.is_set() else Ending.TIMED_OUT
                self._end()
                break
            if time.monotonic() - counted > _CENSUS:
                descendants.census(self._scratch, self.pid)
                counted = time.monotonic()
            yield self._exchange(_BEAT)
        for _ in range(64):  # what is left in the pipes; bounded, in case a writer escaped us
            if not self._selector.select(0):
                break
            yield self._exchange(0)

    def lines(self) -> Iterator[bytes]:
        """As `chunks`, by lines. One that is longer than MAX_OUTPUT comes as an `Overlong`."""
        line, head = bytearray(), b""
        for chunk in self.chunks():
            for part in io.BytesIO(chunk):
                line += part
                if len(line) > MAX_OUTPUT:
                    head = head or bytes(line[:_ENDS]) + b"\0"
                    del line[:-_ENDS]
                if part.endswith(b"\n"):
                    yield Overlong(head + line[-_ENDS:]) if head else bytes(line)
                    line, head = bytearray(), b""
            if not chunk:
                yield b""
        if line:
            yield Overlong(head + line[-_ENDS:]) if head else bytes(line)

    def _exchange(self, wait: float) -> bytes:
        output = b""
        for key, _ in self._selector.select(wait):
            if key.fileobj is self._stdin:
                self._write()
            elif not (data := os.read(key.fd, 1 << 16)):
                self._selector.unregister(key.fileobj)
                if key.fd == self._exit:
                    self._end()
            elif key.fileobj is self._process.stdout:
                output = data
            else:
                self.stderr = (self.stderr + data)[-MAX_STDERR:]
        return output

    def _write(self) -> None:
        try:
            with suppress(BlockingIOError):
                del self._unsent[: os.write(self._stdin.fileno(), self._unsent[: 1 << 16])]
        except BrokenPipeError:  # it need not read its input
            self._unsent.clear()
        if not self._unsent:
            self._selector.unregister(self._stdin)
            if self._closing:
                self._stdin.close()

    def _wait(self, exit_signal: int) -> None:
        self._process.wait()
        os.close(exit_signal)

    def _end(self) -> None:
        if not self._ended:
            self._ended = True
            self.clock.tick()
            descendants.end(self._scratch, self.pid)
            self._waiter.join()
            self.code = self._process.returncode


class Finished(NamedTuple):
    code: int
    stdout: bytes
    stderr: bytes
    cut: bool  # stdout went on past the limit
    stopped: Ending | None  # HALTED or TIMED_OUT, if we ended it
    seconds: float


def run(
    argv: Sequence[str],
    *,
    cwd: Path | str,
    env: Mapping[str, str],
    scratch: Path,
    halt: threading.Event,
    timeout: float,
    input: bytes = b"",
    limit: int = MAX_OUTPUT,
    merge_stderr: bool = False,
) -> Finished:
    """Run a program to its end. Of more than `limit` bytes of stdout, the first and last halves are kept."""
    kept, tail, cut = bytearray(), bytearray(), False
    with Child(
        argv, cwd=cwd, env=env, scratch=scratch, halt=halt, timeout=timeout, merge_stderr=merge_stderr
    ) as child:
        child.send(input, last=True)
        for chunk in child.chunks():
            room = limit // 2 - len(kept)
            kept += chunk[:room]
            tail += chunk[room:]
            if (excess := len(kept) + len(tail) - limit) > 0:
                del tail[:excess]
                cut = True
    stdout = bytes(kept + b"\n[...]\n" * cut + tail)
    return Finished(child.code, stdout, child.stderr, cut, child.stopped, child.clock.seconds)


def ask(argv: Sequence[str], env: Mapping[str, str], timeout: float = 10) -> Finished:
    """A quick question to a program, apart from any request. One that cannot start exits with 127."""
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return run(argv, cwd="/", env=env, scratch=Path(scratch), halt=threading.Event(), timeout=timeout)
    except (OSError, ValueError) as error:
        return Finished(127, b"", os.fsencode(str(error)), False, None, 0.0)
