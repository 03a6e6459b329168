"""A `World` whose commands fork from a process that has loaded the code: importing is most of their cost.

Each is still a process of its own, with the world's environment. `start`, and a `run` that sets Python's own
variables or any option but `cwd`, start Python anew, as the demo and the installed jobs do.
"""

import atexit
import json
import os
import pkgutil
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
import time
from functools import cache
from importlib import import_module
from pathlib import Path

_LIBRARIES = ("markdown_it", "psutil", "tomllib", "tree_sitter", "tree_sitter_bash", "difflib")
_NOT_LOADED = ("claude_mail.__main__", "claude_mail.demo", "claude_mail.mcp", "claude_mail.policy.inside")
_READ_AT_START = ("PYTHON", "LD_", "LC_", "LANG")
_PIPE_BYTES = 8000
_busy = threading.Lock()


def fork(args, env, cwd, input="", prepare=""):
    """`prepare` is Python for the child to run first."""
    server = _server()
    with _busy, tempfile.TemporaryDirectory() as folder:
        asked = {
            "args": args,
            "env": env,
            "cwd": str(cwd),
            "input": input,
            "prepare": prepare,
            "folder": folder,
        }
        print(json.dumps(asked), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        output = (Path(folder, name).read_text("utf-8") for name in ("1", "2"))
        return subprocess.CompletedProcess(args, status, *output)


def forking(world):
    anew = world.run

    def run(*args, input=None, env=None, **options):
        plain = set(options) <= {"cwd"} and not any(name.startswith(_READ_AT_START) for name in env or ())
        if not plain or _busy.locked() or len(input or "") > _PIPE_BYTES or args[:1] == ("demo",):
            return anew(*args, input=input, env=env, **options)
        variables = {name: str(value) for name, value in (world.environ() | dict(env or {})).items()}
        return fork(list(map(str, args)), variables, options.get("cwd", world.home), input or "")

    world.run = run
    return world


@cache
def _server():
    env = {"LANG": "C.UTF-8", "PYTHONPATH": str(Path(__file__).parents[1])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([sys.executable, "-P", "-m", __name__], env=env, cwd="/", text=True, **pipes)
    atexit.register(server.communicate)
    return server


def _serve():
    import claude_mail

    import_module("claude_mail.mail.imap")  # first, as in a pass
    for module in pkgutil.walk_packages(claude_mail.__path__, "claude_mail."):
        if not module.name.startswith(_NOT_LOADED):
            import_module(module.name)
    for name in _LIBRARIES:
        import_module(name)
    for line in sys.stdin:
        asked, (reading, writing) = json.loads(line), os.pipe()
        if not (child := os.fork()):
            os.dup2(writing, 1)
            _be(**asked)
        os.close(writing)
        with open(reading, "rb") as output:
            Path(asked["folder"], "1").write_bytes(output.read())
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _be(args, env, cwd, input, prepare, folder):
    signal.alarm(120)
    reading, writing = os.pipe()
    os.write(writing, input.encode())
    os.close(writing)
    os.dup2(reading, 0)
    os.dup2(os.open(f"{folder}/2", os.O_WRONLY | os.O_CREAT), 2)
    sys.stdin = open(0, encoding="utf-8", errors="surrogateescape", closefd=False)  # noqa: SIM115
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    time.tzset()
    sys.argv[1:], status = args, 0
    exec(prepare)
    try:
        runpy.run_module("claude_mail", run_name="__main__", alter_sys=True)
    except SystemExit as ended:
        status = ended.code or 0
    sys.stdout.flush()
    os._exit(status)  # tearing all those modules down would take longer than the command


if __name__ == "__main__":
    _serve()
