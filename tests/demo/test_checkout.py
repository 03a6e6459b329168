"""run.sh and the top-level scripts, in a copy of the checkout. Nothing is downloaded: CI does that."""

import ast
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
SCRIPTS = ("poller.py", "send.py", "imap_check.py")


@pytest.fixture
def checkout(tmp_path):
    """Its .venv runs this Python, with a pip that only counts its calls."""
    root = tmp_path / "my checkout"
    (root / ".venv/bin").mkdir(parents=True)
    shutil.copytree(ROOT / "scripts", root / "scripts")
    (root / "lib").symlink_to(ROOT / "lib")
    for name in (*SCRIPTS, "run.sh", "requirements.txt"):
        shutil.copy(ROOT / name, root)
    os.utime(root / "requirements.txt", (0, 0))
    (root / ".venv/bin/python").write_text(
        '#!/bin/sh\ncase "$*" in *--requirement*) echo chatter; echo >>installs ;; *"-m "*) ;;\n'
        f'*) exec {shlex.quote(sys.executable)} "$@" ;; esac\n'
    )
    (root / ".venv/bin/python").chmod(0o755)
    return root


def start(world, *command):
    env = world.environ() | {"PYTHON": sys.executable}
    del env["CLAUDE_MAIL_ENV"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, env=env, cwd=world.home, text=True, **pipes)


def output(process, input=""):
    out, errors = process.communicate(input)
    assert process.returncode == 0, errors
    return out


def test_it_installs_once_and_again_after_a_change_or_a_move(world, checkout):
    def installs(root, at_once=1):
        for process in [start(world, root / "run.sh", "--version") for _ in range(at_once)]:
            assert output(process).startswith("claude-mail ")
        return (root / "installs").read_text().count("\n")

    assert installs(checkout, at_once=3) == 1
    (checkout / "requirements.txt").touch()
    assert installs(checkout) == 1
    (checkout / "requirements.txt").write_text("another==1\n")
    assert installs(checkout) == 2
    assert installs(checkout.rename(checkout.with_name("moved"))) == 3


def test_with_no_arguments_it_polls_with_the_checkouts_settings(world, checkout):
    shutil.copy(world.env_file, checkout / ".env")
    (world.home / "link").symlink_to(checkout / "run.sh")
    world.ask("Hello")
    assert output(start(world, "./link")) == ""
    assert len(world.sent) == 1


@pytest.mark.parametrize("flags", [[], ["-S"]], ids=["with our packages", "bare"])
def test_the_scripts(world, checkout, flags):
    def script(name, *args):
        return start(world, sys.executable, *flags, checkout / name, *args)

    shutil.copy(world.env_file, checkout / ".env")
    world.ask("Hello")
    assert world.owner in output(script("imap_check.py"))
    output(script("poller.py"))
    output(script("send.py", world.owner, "By hand"), "Hello")
    assert [mail["Subject"][:3] for mail in world.sent] == ["Re:", "By "]
    assert (checkout / "installs").exists() == bool(flags)


@pytest.mark.parametrize("name", [*SCRIPTS, "scripts/launch.py"])
def test_an_old_python_can_parse_the_scripts(name):
    assert ast.parse((ROOT / name).read_text(), feature_version=(3, 7)).body


@pytest.mark.parametrize("lock", ["requirements.txt", "requirements-dev.txt"])
def test_the_lock_covers_pyproject(lock):
    document = tomllib.loads((ROOT / "pyproject.toml").read_text())
    groups = [document["project"]["dependencies"], *document["project"]["optional-dependencies"].values()]
    groups += document["dependency-groups"].values() if "dev" in lock else []
    lines = [line for line in (ROOT / lock).read_text().splitlines() if not line.startswith("#")]
    pinned = dict(line.split()[0].split("==") for line in lines)
    for wanted in (Requirement(text) for group in groups for text in group):
        assert wanted.name in pinned and pinned[wanted.name] in wanted.specifier, "run scripts/lock.sh"
