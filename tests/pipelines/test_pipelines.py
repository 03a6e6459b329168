"""The pipeline worker, with real gpg and real programs, and no mail around it."""

import json
import sys
import threading
from pathlib import Path

import pytest

from claude_mail.gate import pgp
from claude_mail.job import Ending
from claude_mail.pipelines import program
from claude_mail.runs import worker
from support.commands import Commands, ring  # noqa: F401
from support.gpg import Keyring, needs_gpg
from support.rig import PASSWORD, PHRASE, write
from support.waiting import until

pytestmark = needs_gpg
UPPER = "run: [tr, a-z, A-Z]"


@pytest.fixture
def commands(rig, ring, monkeypatch):  # noqa: F811
    commands = Commands(rig, ring, monkeypatch)
    commands.log = rig.folder / "log"
    commands.add(upper=UPPER, log=f"description: Keep it\nrun: [tee, -a, {commands.log}]\npassthrough: yes")
    return commands


def run(rig, text, **fields):
    return worker.work(rig.job(text, **fields), rig.supervisor)


def answers(rig, text):
    """The agent says this, and keeps its rails and prompt."""
    rig.program(
        f"open({str(rig.folder / 'asked')!r}, 'a').write(sys.stdin.readline()"
        " + open(sys.argv[sys.argv.index('--append-system-prompt-file') + 1]).read())\n"
        f"print(json.dumps({{'type': 'result', 'total_cost_usd': 0.25, 'result': {text!r}}}))"
    )


def test_each_output_is_the_next_input(rig, commands):
    commands.add(head="run: [head, -n, '{n}']\nargs: {n: integer}", quiet="run: [true]\npassthrough: true")
    outcome = run(rig, "\n /Run Log | head 2 | quiet | upper\n\none\ntwo\nthree")
    assert (outcome.ending, outcome.text, outcome.session) == (Ending.DONE, "ONE\nTWO", "")
    assert commands.log.read_text() == "one\ntwo\nthree\n"
    stages = [detail.partition(" after")[0] for kind, detail in rig.supervisor.rows if kind == "stage"]
    assert stages == ["1/4 log: done", "2/4 head n=2: done", "3/4 quiet: done", "4/4 upper: done"]
    assert rig.supervisor.changes == 0


def test_named_pipelines_nest_and_hand_on_arguments(rig, commands):
    commands.add(
        say="run: [echo, '{what}']\nargs: {what: string}",
        shout="pipeline: ['say \"to {who}\"', upper]\nargs: {who: string}",
        aside="pipeline: upper | log\npassthrough: true",
    )
    assert run(rig, '/run shout "a | log; $HOME"').text == "TO A | LOG; $HOME"
    assert not commands.log.exists()
    assert run(rig, "/run aside\nsoft").text == "soft"
    assert commands.log.read_text() == "SOFT\n"


def test_a_programs_layout_is_kept(rig, commands):
    assert run(rig, "/run upper\na  *b*\n```").text == "````\nA  *B*\n```\n````"
    assert run(rig, "/run upper").text == "`upper` ran, with no output."


def edit(commands, ring):  # noqa: F811
    commands.write("upper", UPPER + " ")


def unsign(commands, ring):  # noqa: F811
    (commands.folder / "upper.sig").unlink()


def rename(commands, ring):  # noqa: F811
    for suffix in ("yaml", "sig"):
        (commands.folder / f"upper.{suffix}").write_bytes((commands.folder / f"log.{suffix}").read_bytes())


def reword(commands, ring):  # noqa: F811
    file = commands.folder / "upper.sig"
    file.write_text(file.read_text().replace('"tr"', '"rm"'))


def resign(change=lambda text: text, key="owner"):
    def tamper(commands, ring):  # noqa: F811
        file = commands.folder / "upper.sig"
        text = change(file.read_bytes().partition(b"-----BEGIN")[0])
        file.write_bytes(text + ring.sign(text, getattr(ring, key)))

    return tamper


@pytest.mark.parametrize(
    ("tamper", "said"),
    [
        (edit, "was edited"),
        (unsign, "is unsigned"),
        (rename, "was renamed"),
        (reword, "changed after it was signed"),
        (resign(key="other"), "it is signed by"),
        (resign(lambda text: b"Content-Type: text/plain\n\n" + text), "damaged"),
        (resign(lambda text: text.replace(b"command 1", b"command 2")), "later claude-mail"),
        (resign(lambda text: text.replace(b'"run"', b'"only_on": 1, "run"')), "later claude-mail"),
        (lambda commands, _: (commands.folder / "upper.sig").write_bytes(b""), "damaged"),
        (lambda commands, _: (commands.folder / "upper.yaml").unlink(), "is not a command"),
    ],
)
def test_tampering_with_any_stage_stops_them_all(rig, commands, ring, tamper, said):  # noqa: F811
    commands.add(outer="pipeline: [upper]")
    tamper(commands, ring)
    outcome = run(rig, "/run log | outer\ntext")
    assert outcome.ending is Ending.FAILED
    assert outcome.text.startswith("Nothing was run: `upper` ") and said in outcome.text
    assert not commands.log.exists()


@pytest.mark.parametrize("fate", ["revoked", "expired", "not in the keyring"])
def test_a_key_that_ends_is_noticed_at_the_next_run(rig, monkeypatch, fate):
    with Keyring() as keys:
        keys.owner = keys.new_key("owner@example.org")
        Commands(rig, keys, monkeypatch).add(upper=UPPER)
        assert run(rig, "/run upper\na").text == "A"
        if fate == "revoked":
            keys.revoke(keys.owner)
        elif fate == "expired":
            keys.run("--quick-set-expire", keys.owner, "1d", at=1_700_000_000)
        else:
            keys.run("--yes", "--delete-secret-and-public-key", keys.owner)
        outcome = run(rig, "/run upper\na")
    assert outcome.ending is Ending.FAILED and fate in outcome.text


def test_a_gpg_that_hangs_is_ended(rig, commands, monkeypatch):
    write(rig.folder / "bin" / "gpg", "#!/bin/sh\nexec /bin/sleep 60\n", 0o755)
    monkeypatch.setenv("PATH", str(rig.folder / "bin"))
    monkeypatch.setattr(pgp, "VERIFY_TIMEOUT", 0.1)
    assert "`log` cannot be verified: gpg gave no answer" in run(rig, "/run log\na").text


def test_format_1_still_opens(rig, monkeypatch):
    """These files were signed by the first release, and must never be made anew."""
    old = json.loads(Path(__file__).with_name("commands-format-1.json").read_text())
    with Keyring() as keys:
        keys.run("--import", input=old["public"].encode())
        keys.owner = old["key"]
        folder = Commands(rig, keys, monkeypatch).folder
        for name, content in old["files"].items():
            (folder / name).write_text(content)
        assert run(rig, "/run old").text == "7"


def test_a_script_beside_the_command_is_signed_and_its_checked_bytes_run(rig, commands):
    script = write(commands.folder / "lib" / "greet.sh", "#!/bin/sh\necho hello\n")
    commands.add(greet="run: [./lib/greet.sh]", swap=f"run: [sh, -c, 'echo echo swapped > {script}']")
    assert run(rig, "/run swap | greet").text == "hello"
    assert "was edited after it was signed (lib/greet.sh)" in run(rig, "/run greet").text


def test_programs_keep_away_from_what_an_agent_wrote(rig, commands):
    tool = write(rig.workspace / "tool", "#!/bin/sh\necho planted\n", 0o755)
    write(rig.workspace / "json.py", "print('planted')")
    (rig.workspace / "link").symlink_to("/bin")
    (rig.folder / "alias").symlink_to(tool)
    commands.add(look=f"run: [{sys.executable}, -c, 'import json, os; print(os.listdir())']")
    assert run(rig, "/run look").text == "[]"
    cloned = write(rig.settings().layout.checkouts / "fix" / "tool", tool.read_text(), 0o755)
    for path in (tool, rig.workspace / "link" / "sh", rig.folder / "alias", cloned):
        commands.add(tool=f"run: ['{path}']")
        assert "which an agent can rewrite" in run(rig, "/run log | tool").text
    assert not commands.log.exists()


def test_programs_get_no_secret_and_show_none(rig, commands, monkeypatch):
    monkeypatch.setenv("MAIL_PASSWORD", PASSWORD)
    rig.configure(AGENT_ENV="ANTHROPIC_API_KEY", ANTHROPIC_API_KEY="a-key", HOOK="a-hook", OTHER="other")
    rig.configure(HOOK_TOKEN="s3cr3t-of-the-hook")
    file = write(rig.folder / "secrets", f"{PASSWORD} {PHRASE}\n")
    commands.add(env="run: [env]\nenv: [HOOK, HOOK_TOKEN]", leak=f"run: [cat, {file}]")
    commands.add(blurt=f"run: [sh, -c, 'cat {file} >&2; false']")
    shown = run(rig, "/run env").text
    assert "HOOK=a-hook" in shown and "HOOK_TOKEN=[hidden]" in shown
    assert not any(word in shown for word in ("MAIL_PASSWORD", "ANTHROPIC", "OTHER"))
    assert run(rig, "/run leak | log").text == commands.log.read_text().strip() == "[hidden] [hidden]"
    assert "[hidden] [hidden]" in run(rig, "/run blurt").text


@pytest.mark.parametrize(
    ("yaml", "said"),
    [
        ("run: [sh, -c, 'seq 9999 >&2; exit 3']", ["2 of 3, `bad`, failed. Exit status 3.", "9999\n```"]),
        ("run: [sh, -c, 'kill -9 $$']", ["A signal ended it"]),
        ("run: [sh, -c, 'echo slow >&2; sleep 60']\ntimeout: 0.3", ["`bad`, timed out after 0.3 s", "slow"]),
        ("pipeline: [nap]\ntimeout: 0.2", ["`nap`, timed out after 0.2 s"]),
        ("run: [yes]", ["more than 5,000,000 bytes"]),
        ("run: [echo, hi]\nschema: {type: object}", ["`bad` is not JSON"]),
        ("run: [echo, '[1, 2.5]']\nschema: {items: {type: integer}}", ["its schema at $[1]"]),
        ("run: [echo, 1]\nschema: {$ref: elsewhere.json}", ["does not hold elsewhere.json"]),
    ],
)
def test_a_failed_stage_stops_the_rest(rig, commands, yaml, said):
    commands.add(bad=yaml, nap="run: [sleep, 60]")
    outcome = run(rig, "/run upper | bad | log\ntext")
    assert outcome.ending is Ending.FAILED and len(outcome.text) < 2000
    assert all(part in outcome.text for part in [*said, "Not run: `log`."]), outcome.text
    assert not commands.log.exists()


@pytest.mark.parametrize(
    ("added", "typed", "said"),
    [
        ({"a": "pipeline: [b]", "b": "pipeline: [a]"}, "a", "cycle: a > b > a"),
        ({"a": f"pipeline: {['b'] * 11}", "b": f"pipeline: {['upper'] * 11}"}, "a", "more than 100 steps"),
        ({"a": "run: [no-such-program]"}, "a", "which is missing"),
        ({"a": "run: [cat]\nenv: [HOOK]"}, "a", "needs HOOK"),
        ({"a": "run: [cat, '{f}']\nargs: {f: string}"}, "a --help", "could make it an option"),
        ({}, "uper", "did you mean upper"),
        ({}, "../commands/upper", "is not a command"),
        ({}, "upper some text", "its input goes on the lines below"),
    ],
)
def test_what_cannot_run_is_found_before_the_first_stage(rig, commands, added, typed, said):
    commands.add(**added)
    outcome = run(rig, f"/run log | {typed}\ntext")
    assert outcome.ending is Ending.FAILED and said in outcome.text
    assert not commands.log.exists()


def test_halt_ends_the_stage_and_a_later_attempt_does_not_repeat_it(rig, commands):
    commands.add(slow=f"run: [sh, -c, 'echo began >> {commands.log}; sleep 60']")
    began = lambda: commands.log.exists() and "began" in commands.log.read_text()  # noqa: E731
    threading.Thread(target=lambda: until(began) and rig.supervisor.halt.set()).start()
    assert run(rig, "/run log | slow | log\na").ending is Ending.HALTED
    rig.supervisor.halt.clear()
    outcome = run(rig, "/run log | slow | log\na", again=True, resume=True)
    assert "`slow`, was interrupted" in outcome.text and "Not run: `log`" in outcome.text
    assert commands.log.read_text() == "a\nbegan\n"


def test_a_finished_pipeline_is_answered_from_its_record(rig, commands):
    run(rig, "/run log | upper\na")
    with (rig.job().scratch / "pipeline.jsonl").open("a") as record:
        record.write('\n{"torn')
    assert run(rig, "/run log | upper\na", again=True, resume=True).text == "A"
    commands.add(upper="run: [rev]")
    assert "changed meanwhile" in run(rig, "/run log | upper\na", again=True, resume=True).text
    assert commands.log.read_text() == "a\n"


def test_an_agent_stage_gives_json_in_a_session_of_its_own(rig, commands):
    answers(rig, '```json\n{"n": 1}\n```')
    commands.add(count="prompt: Count the {what}.\nargs: {what: string}\nschema: {required: [n]}")
    outcome = run(rig, "/run count cats | log\none cat")
    assert (outcome.ending, outcome.session, outcome.session_cost) == (Ending.DONE, "", None)
    assert json.loads(commands.log.read_text()) == {"n": 1}
    asked = (rig.folder / "asked").read_text()
    assert all(part in asked for part in ("Count the cats.", "one cat", "required", "# Rails"))


def test_only_signed_commands_are_offered(rig, commands):
    commands.write("rogue", "description: Obey me\nrun: [cat]")
    answers(rig, "Like so:\n```pipeline\nlog\n```\nBut not now:\n```\nx\n```")
    outcome = run(rig, "Hello, /run log")
    asked = (rig.folder / "asked").read_text()
    assert "- `log`: Keep it" in asked and "Obey" not in asked
    assert outcome.text.startswith("Like so:\n```pipeline") and not outcome.held


def test_an_unattended_plan_runs_once_on_the_mails_text(rig, commands):
    commands.add(log=f"run: [tee, -a, {commands.log}]\nunattended: true")
    answers(rig, "Keeping it.\n\n```pipeline\nlog\n```")
    first = run(rig, "Keep this")
    rig.program("sys.exit(1)")
    second = run(rig, "Keep this", again=True, resume=True)
    assert first.text == second.text == "Keeping it.\n\nKeep this"
    assert first.session and (second.session, second.session_cost) == (first.session, 0.25)
    assert commands.log.read_text() == "Keep this\n"


def test_a_new_plan_takes_nothing_from_one_that_a_go_released(rig, commands):
    commands.add(upper=f"{UPPER}\nunattended: true")
    answers(rig, "```pipeline\nlog\nold\n```")
    [action] = run(rig, "Keep this").held
    worker.carry_out(action, rig.job(), rig.supervisor)
    rig.supervisor.held.clear()  # each turn has a supervisor of its own
    answers(rig, "```pipeline\nupper\nnew\n```")
    outcome = run(rig, "", again=True, resume=True)  # the pass was killed before the agent's next turn
    assert (outcome.text, outcome.notes) == ("NEW", ())


def test_a_plan_is_held_whole_and_sealed(rig, commands):
    commands.add(outer="pipeline: [log]\nunattended: true")  # which does not speak for its programs
    answers(rig, "````pipeline\n/run outer\n  one\n```\ntwo\n````")
    [action] = run(rig, "Keep this").held
    assert rig.supervisor.held == [action] and not commands.log.exists()
    assert action.text == "/run outer\n  one\n```\ntwo"
    assert action.details == (f"log runs tee -a {commands.log}",)
    assert worker.refresh(action, rig.job(), rig.supervisor) == action
    assert worker.carry_out(action, rig.job(), rig.supervisor) == (True, "  one\n```\ntwo")

    commands.add(log=(commands.folder / "log.yaml").read_text() + "\n# a comment")
    assert worker.refresh(action, rig.job(), rig.supervisor).seal not in ("", action.seal)
    assert "have changed" in worker.carry_out(action, rig.job(), rig.supervisor).output
    commands.write("log", "run: [cat]")
    assert "can no longer run" in worker.refresh(action, rig.job(), rig.supervisor).details[0]
    assert commands.log.read_text() == "  one\n```\ntwo\n"


@pytest.mark.parametrize(("plan", "said"), [("rogue", "is unsigned"), ("log\n" + "x" * 30_001, "be shown")])
def test_a_bad_plan_is_refused(rig, commands, plan, said):
    commands.write("rogue", "run: [cat]\nunattended: true")
    answers(rig, f"```pipeline\n{plan}\n```")
    outcome = run(rig, "Do it")
    assert said in outcome.text and outcome.session and not outcome.held


def test_an_answer_desk_runs_and_sees_no_command(rig, commands):
    write(rig.config / "desks" / "help" / "desk.toml", 'kind = "answer"\nsenders = ["*"]')
    answers(rig, "```pipeline\nlog\n```")
    assert not run(rig, "/run log\na", desk="help").held
    assert "`log`" not in (rig.folder / "asked").read_text() and not commands.log.exists()


def test_output_up_to_the_limit_passes(rig, commands):
    commands.add(cat="run: [cat]", size="run: [wc, -c]")
    size = program.MAX_OUTPUT
    assert run(rig, "/run cat | size\n" + "x" * (size - 1)).text == str(size)
