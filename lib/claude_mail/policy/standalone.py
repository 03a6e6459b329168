"""One shell command under a run's rules, with no agent to bring a sandbox: for CHECKOUT_SETUP."""

import json
import os
import shlex
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from claude_mail import process
from claude_mail.config.servers import is_loopback
from claude_mail.errors import Problem
from claude_mail.job import Job, Supervisor
from claude_mail.policy import grants
from claude_mail.policy.inside import relay
from claude_mail.policy.paths import Reach
from claude_mail.policy.sandbox import LOGINS, Sandbox

MAX_OUTPUT = 20_000
_MAC_SERVICES = ("system.opendirectoryd.libinfo", "system.logger", "trustd.agent", "bsd.dirhelper")


def run(job: Job, script: str, supervisor: Supervisor) -> process.Finished:
    """With stderr in stdout, which may hold secrets. Raises Problem where there is no sandbox."""
    for folder in (job.scratch, job.outbox):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    reach = Reach(job)
    sandbox = Sandbox(job, reach, supervisor, mode="sandbox")
    env = process.environment(job.settings) | sandbox.variables() | {"TMPDIR": reach.temp}
    if sandbox.prepare() != "sandbox":
        raise Problem(f"there is no sandbox to run it in: {sandbox.problem}")
    env = {name: value for name, value in env.items() if not name.startswith(LOGINS)}
    sandbox.begin()
    try:
        with _proxy(job, reach) as address:
            if sys.platform == "darwin":
                env |= dict.fromkeys(relay.PROXY_NAMES, f"http://127.0.0.1:{address}")
                argv = ["/usr/bin/sandbox-exec", "-p", seatbelt(job, reach, sandbox, address)]
            else:
                ports = " ".join(map(str, job.settings.sandbox_ports))
                script = f'eval "$({sandbox.program("relay")} {shlex.quote(address)} all {ports})"\n{script}'
                argv = _bubblewrap(reach, sandbox)
            return process.run(
                [*argv, process.find("bash", job.settings) or "/bin/sh", "-c", script],
                cwd=reach.workspace,
                env=env,
                scratch=job.scratch,
                halt=supervisor.halt,
                timeout=job.timeout,
                limit=MAX_OUTPUT,
                merge_stderr=True,
            )
    finally:
        sandbox.tidy()
        for note in sandbox.notes:
            supervisor.note(note)


@contextmanager
def _proxy(job: Job, reach: Reach) -> Iterator[str]:
    """Yields the path of its socket or, on a Mac, its port."""
    path = f"{reach.temp}/{os.urandom(4).hex()}"
    mac = sys.platform == "darwin"
    listener = socket.create_server(
        ("127.0.0.1", 0) if mac else path, family=socket.AF_INET if mac else socket.AF_UNIX
    )
    threading.Thread(
        target=relay.serve, args=(listener, partial(relay.proxy, partial(_dial, job))), daemon=True
    ).start()
    try:
        yield str(listener.getsockname()[1]) if mac else path
    finally:
        with listener, suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)
        Path(path).unlink(missing_ok=True)


def _dial(job: Job, host: str, port: int) -> socket.socket:
    listed = any(
        fnmatchcase(name, each.lower()) for each in grants.hosts(job) for name in (host, f"{host}:{port}")
    )
    if not (listed or (is_loopback(host) and port in job.settings.sandbox_ports)):
        raise PermissionError(host)
    return socket.create_connection((host, port))


def _places(reach: Reach, sandbox: Sandbox) -> list[tuple[str, str]]:
    """Each path with "hide", "read" or "write", the outer ones first."""
    places = dict.fromkeys([*reach.shown, *filter(reach.visible, sandbox.read_only())], "read")
    places |= dict.fromkeys(reach.hidden, "hide")
    places |= dict.fromkeys([*filter(reach.writable, [reach.workspace]), reach.cache, reach.temp], "write")
    return sorted(place for place in places.items() if os.path.exists(place[0]))


def _bubblewrap(reach: Reach, sandbox: Sandbox) -> list[str]:
    argv = ["bwrap", "--unshare-all", "--cap-drop", "ALL", "--new-session", "--die-with-parent"]
    argv += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    argv += [
        "--tmpfs",
        "/run",
        "--ro-bind-try",
        "/run/current-system",
        "/run/current-system",
    ]  # no daemon's socket
    for path, access in _places(reach, sandbox):
        if access == "hide":
            argv += ["--tmpfs", path] if os.path.isdir(path) else ["--ro-bind", os.devnull, path]
        else:
            argv += ["--bind" if access == "write" else "--ro-bind", path, path]
    return argv


def seatbelt(job: Job, reach: Reach, sandbox: Sandbox, proxy_port: str) -> str:
    """A Mac's profile, in which the last rule that fits decides."""
    services = " ".join(f'(global-name "com.apple.{name}")' for name in _MAC_SERVICES)
    rules = ["(version 1)", "(deny default)", "(allow process-exec process-fork sysctl-read file-read*)"]
    rules += ["(allow signal process-info* (target same-sandbox))", "(allow ipc-posix-sem ipc-posix-shm)"]
    rules += [f"(allow mach-lookup {services})", '(allow file-write-data (literal "/dev/null"))']
    for port in (proxy_port, *job.settings.sandbox_ports):
        rules.append(f'(allow network-outbound (remote ip "localhost:{port}"))')
    for path, access in _places(reach, sandbox):
        place = f"(subpath {json.dumps(path, ensure_ascii=False)})"
        rules.append(f"({'deny' if access == 'hide' else 'allow'} file-read* {place})")
        rules.append(f"({'allow' if access == 'write' else 'deny'} file-write* {place})")
    return "\n".join([*rules, "(allow file-read-metadata (vnode-type DIRECTORY))"])
