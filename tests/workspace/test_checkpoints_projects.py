"""Ordinary projects, from a mail to the list of changes and back with `claude-mail undo`."""

import re

import pytest

from support import stand_in as agent
from support.talk import exchange, text
from support.workspaces import Workspace

DATASET = "printf 'data*/\\n*.csv\\n' >.gitignore; mkdir -p data/a; seq 201 | split -l1 -a3 - data/a/"
BIG = "echo '*.csv' >.gitignore; seq 200000 >big.csv"
NO_REFLOG = (
    "git init -q api; cd api; git config core.logAllRefUpdates false; touch a; git add a; git commit -qm Old"
)
COMMIT = "git -C api -c user.name=A -c user.email=a@example.org commit -q --allow-empty -m"


@pytest.fixture
def work(world, monkeypatch):
    monkeypatch.setenv("HOME", str(world.home))
    work = Workspace(world.folder)
    work.root = world.workspace
    return work


@pytest.fixture
def run(world, work):
    def run(setup, script):
        """The reply's list, without its notes in brackets and the ids of commits."""
        work.sh(setup)
        work.write("job.sh", script)
        agent.script(world, agent.call("Bash", command="sh -e job.sh"), agent.say("Done."))
        found = re.findall(
            r"(?m)^\W*((?:added|changed|deleted|renamed|commit) .*)", text(exchange(world, "Go on"))
        )
        return sorted(re.sub(r" \(.*|(?<=commit) \w{8}", "", line).strip() for line in found)

    return run


def undo(world):
    done = world.run("undo")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_what_tools_generate_is_not_listed_even_with_no_ignore_rule(run):
    made = "node_modules/x src/__pycache__ .venv/lib env/lib build deploy/env"
    script = f"for d in {made}; do mkdir -p $d; touch $d/f; done; touch .venv/pyvenv.cfg env/pyvenv.cfg"
    assert run("mkdir src", script) == ["added build/f", "added deploy/env/f"]


def test_tracked_packages_are_listed(run):
    setup = "mkdir node_modules; touch node_modules/a; git init -q; git add ."
    assert run(setup, "echo x >node_modules/a") == ["changed node_modules/a"]


def test_every_env_file_but_a_sample_stays_out_of_the_diff(world, run):
    run("echo KEY=hunter2 >.env", "cp .env .env.production; echo KEY=yours >.env.example")
    (diff,) = (part.get_payload(decode=True) for part in world.sent[-1].iter_attachments())
    assert b"KEY=yours" in diff and b"hunter2" not in diff


@pytest.mark.parametrize(
    ("setup", "script", "lines"),
    [
        (DATASET, "cat data/a/aaa; touch new", ["added new"]),
        (DATASET, "rm data/a/*", ["changed data/"]),
        (DATASET, "mv data data2", ["renamed data/ -> data2/"]),
        (DATASET, "cp -r data data2", ["added data2/"]),
        (BIG, "mv big.csv old.csv", ["renamed big.csv -> old.csv"]),
        (f"{BIG}; touch $(seq -f %g.csv 201)", "rm 7.csv", ["deleted 7.csv"]),
        (NO_REFLOG, f"{COMMIT} One; {COMMIT} Two", ["commit in api/: One", "commit in api/: Two"]),
        (f"{NO_REFLOG}; git gc -q", f"{COMMIT} One; git -C api gc -q", ["commit in api/: One"]),
        (NO_REFLOG, "rm -rf api/.git", ["deleted api/.git/"]),
    ],
)
def test_the_list_beyond_undos_reach(run, setup, script, lines):
    assert run(setup, script) == lines


@pytest.mark.parametrize(
    ("setup", "script", "copy"),
    [
        (DATASET, "mv data/a/aab sample", "sample"),
        (f"{DATASET}; echo old >sample", "mv data/a/aab sample", "sample"),
        (DATASET, "tar czf all.tgz data; rm -r data", "all.tgz"),
        (BIG, "gzip <big.csv >big.gz; rm big.csv", "big.gz"),
    ],
)
def test_undo_keeps_what_may_be_the_only_copy(world, work, run, setup, script, copy):
    run(setup, script)
    content = (work / copy).read_bytes()
    assert f"{copy} (it may be the only copy" in undo(world)
    assert (work / copy).read_bytes() == content


def test_undo_keeps_a_renamed_file_whose_old_name_is_taken(world, work, run):
    run("echo thesis >draft", "mv draft final; touch other")
    work.write("draft", "another\n")
    assert "final (it may be the only copy" in undo(world)
    assert work.sh("cat draft final; test ! -e other") == b"another\nthesis\n"


def test_undo_says_where_a_moved_repository_is(world, work, run):
    work.write("api/a")
    work.sh("cd api; git init -q; git add a; GIT_COMMITTER_DATE=2090-01-01T00:00:00 git commit -qm Earlier")
    assert run("true", "mv api server") == ["renamed api/.git/ -> server/.git/", "renamed api/a -> server/a"]
    assert "api/.git/ (it is now server/.git/: move it back yourself)" in undo(world)
