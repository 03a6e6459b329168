"""Ordinary projects: what the list says, and what undo makes of moves."""

import re

import pytest

DATASET = "printf 'data*/\\n*.csv\\n' >.gitignore; mkdir -p data/a; seq 201 | split -l1 -a3 - data/a/"
BIG = "echo '*.csv' >.gitignore; seq 200000 >big.csv"
NO_REFLOG = (
    "git init -q api; cd api; git config core.logAllRefUpdates false; touch a; git add a; git commit -qm Old"
)
COMMIT = "git -C api -c user.name=A -c user.email=a@example.org commit -q --allow-empty -m"


@pytest.fixture
def run(work):
    def run(setup, script):
        """The list, without its notes in brackets and the ids of commits."""
        work.sh(setup)
        return sorted(re.sub(r" \(.*|(?<=commit) \w{8}", "", line) for line in work.lines(work.run(script)))

    return run


def test_what_tools_generate_is_not_listed_even_with_no_ignore_rule(run):
    made = "node_modules/x src/__pycache__ .venv/lib env/lib build deploy/env"
    script = f"for d in {made}; do mkdir -p $d; touch $d/f; done; touch .venv/pyvenv.cfg env/pyvenv.cfg"
    assert run("mkdir src", script) == ["added build/f", "added deploy/env/f"]


def test_tracked_packages_are_listed(run):
    setup = "mkdir node_modules; touch node_modules/a; git init -q; git add ."
    assert run(setup, "echo x >node_modules/a") == ["changed node_modules/a"]


def test_every_env_file_but_a_sample_stays_out_of_the_diff(work):
    work.write(".env", "KEY=hunter2")
    diff = work.store.changes(work.run("cp .env .env.production; echo KEY=yours >.env.example")).diff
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
        (
            f"{NO_REFLOG}; git gc -q",
            f"{COMMIT} One; git -C api gc -q",
            ["changed api/.git/objects/", "commit in api/: One"],
        ),
        (NO_REFLOG, "rm -rf api/.git", ["deleted api/.git/"]),
    ],
)
def test_the_list_of_data_and_history(run, setup, script, lines):
    assert run(setup, script) == lines


def test_undo_keeps_a_renamed_file_whose_old_name_is_taken(work):
    work.write("draft", "thesis\n")
    spans = work.run("mv draft final; touch other")
    work.write("draft", "another\n")
    assert "final (it may be the only copy" in work.store.undo(spans).text
    assert work.sh("cat draft final; test ! -e other") == b"another\nthesis\n"


def test_a_moved_repository_moves_back(work):
    work.write("api/a")
    work.sh("cd api; git init -q; git add a; GIT_COMMITTER_DATE=2090-01-01T00:00:00 git commit -qm Earlier")
    spans = work.run("mv api server")
    assert work.lines(spans) == ["renamed api/a -> server/a", "renamed api/.git/ -> server/.git/"]
    work.store.undo(spans)
    assert work.sh("ls; git -C api log --format=%s") == b"api\nEarlier\n"
