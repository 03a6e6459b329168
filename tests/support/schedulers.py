"""Stand-ins for launchctl, systemctl and crontab, and each scheduler's way of starting a job.

The stand-ins keep their state in a scratch folder and come first on PATH, so no test reaches the
machine's own schedulers. Exit codes are those of the real programs.
"""

import json
import os
import plistlib
import re
import shlex
import subprocess
import sys
from pathlib import Path

BARE_PATH = {"launchd": "/usr/bin:/bin:/usr/sbin:/sbin", "systemd": "/usr/bin:/bin", "cron": "/usr/bin:/bin"}


class Machine:
    def __init__(self, world):
        self.world, self.folder = world, world.folder / "schedulers"
        self.folder.mkdir()
        for name in ("launchctl", "systemctl", "crontab"):
            program = self.folder / name
            command = shlex.join([sys.executable, "-IS", __file__, str(self.folder), name])
            program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            program.chmod(0o755)
        self.crontab = self.folder / "table"
        self.env = {"PATH": f"{self.folder}:/usr/bin:/bin"}
        self.set(heartbeat=str(world.state_dir / "pass.lock"))

    def run(self, *args, env=None, **options):
        return self.world.run(*args, env=self.env | (env or {}), **options)

    def set(self, **state):
        """`failures` maps a verb to the exit codes of its next calls; `heartbeat` is touched at a start."""
        _save(self.folder, _load(self.folder) | state)

    @property
    def loaded(self):
        return _load(self.folder)["loaded"]

    def calls(self, program):
        return [call[1:] for call in _load(self.folder)["calls"] if call[0] == program]

    def files(self):
        folders = ("Library/LaunchAgents", ".config/systemd/user")
        return sorted(file for folder in folders for file in (self.world.home / folder).glob("*"))


def job_of(scheduler, text):
    """The command and the variables that the scheduler would make of the files in `text`."""
    if scheduler == "launchd":
        agent = plistlib.loads(text.encode())
        return agent["ProgramArguments"], agent["EnvironmentVariables"]
    if scheduler == "cron":
        command = re.split(r"(?<!\\)%", text.split(None, 5)[5])[0]
        return ["/bin/sh", "-c", command.replace(r"\%", "%")], {}

    def words(key):
        lines = re.findall(rf"(?m)^{key}=(.*)", text)
        expanded = (re.sub("%(.)", lambda m: "%" if m[1] == "%" else "SPECIFIER", line) for line in lines)
        return [word for line in expanded for word in shlex.split(line)]

    program, *arguments = words("ExecStart")
    arguments = [re.sub(r"\$\$|\$\{\w+\}", lambda m: "$" * (m[0] == "$$"), word) for word in arguments]
    return [program, *arguments], dict(word.split("=", 1) for word in words("Environment"))


def start(scheduler, text, home):
    command, variables = job_of(scheduler, text)
    env = {"HOME": str(home), "PATH": BARE_PATH[scheduler]} | variables
    folder = "/" if scheduler == "launchd" else home
    return subprocess.Popen(command, env=env, cwd=folder, stdin=subprocess.DEVNULL, start_new_session=True)


def _load(folder):
    file = folder / "state.json"
    return json.loads(file.read_text()) if file.exists() else {"calls": [], "loaded": [], "failures": {}}


def _save(folder, state):
    (folder / "state.json").write_text(json.dumps(state))


def _load_job(state, name):
    state["loaded"].append(name)
    if state["heartbeat"]:
        os.makedirs(os.path.dirname(state["heartbeat"]), 0o700, exist_ok=True)
        Path(state["heartbeat"]).touch()


def _launchctl(state, verb, target, file=None):
    label = plistlib.loads(Path(file).read_bytes())["Label"] if file else target.rpartition("/")[2]
    loaded = label in state["loaded"]
    if verb == "bootstrap":
        return 5 if loaded else _load_job(state, label)
    if verb == "bootout":
        return state["loaded"].remove(label) if loaded else 3
    return 0 if loaded or verb == "enable" else 113


def _systemctl(state, verb, *words):
    if verb in ("enable", "disable") and not Path.home().joinpath(".config/systemd/user", words[-1]).exists():
        return 1
    if verb == "enable":
        _load_job(state, words[-1])
    if verb == "disable":
        state["loaded"] = [unit for unit in state["loaded"] if unit != words[-1]]
    return 3 if verb == "is-active" and words[-1] not in state["loaded"] else 0


def _crontab(table, verb):
    if verb == "-":
        text = sys.stdin.buffer.read()
        if text and not text.endswith(b"\n"):
            return 1
        table.write_bytes(text)
    elif table.exists():
        sys.stdout.buffer.write(table.read_bytes())
    else:
        print("no crontab for you", file=sys.stderr)
        return 1
    return 0


def _main(folder, program, *words):
    folder, state = Path(folder), _load(Path(folder))
    state["calls"].append([program, *words])
    words = [word for word in words if word != "--user"]
    if codes := state["failures"].get(words[0]):
        print("refused", file=sys.stderr)
        code = codes.pop()
    elif program == "crontab":
        code = _crontab(folder / "table", *words)
    else:
        code = (_launchctl if program == "launchctl" else _systemctl)(state, *words)
    _save(folder, state)
    return code


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
