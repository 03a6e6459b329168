import pexpect

from claude_mail.cli.output import as_typed
from claude_mail.demo.world import COMMAND


def screen(world, *words, columns=70):
    env = world.environ() | {"NO_COLOR": "1"}
    child = pexpect.spawn(COMMAND[0], [*COMMAND[1:], *words], env=env, dimensions=(24, columns))
    with child:
        return child.read().decode().splitlines()


def test_a_terminal_gets_whole_words_in_their_column_and_a_pipe_one_line(world):
    world.ask("Hi", sign=False)
    world.run("poll")
    [line] = world.run("log").stdout.splitlines()
    first, *rest = screen(world, "log")
    assert max(map(len, [first, *rest])) <= 70
    assert {len(more) - len(more.lstrip()) for more in rest} == {first.index("uid")}
    assert " ".join([first, *rest]).split() == line.split()


def test_a_command_is_never_wrapped(world):
    lines = screen(world, "status", columns=42)
    assert [line.strip() for line in lines[1:3]] == ["Last tick  never: run", "`claude-mail install`, or"]


def test_advice_in_a_checkout_names_its_script(tmp_path, monkeypatch):
    (checkout := tmp_path.resolve() / "my code").mkdir()
    assert as_typed("run `claude-mail setup`", checkout, None) == f"run `'{checkout}/run.sh' setup`"
    monkeypatch.chdir(checkout)
    assert as_typed("run `claude-mail setup`", checkout, "work") == "run `./run.sh --identity work setup`"


def test_help_for_one_command(world):
    assert world.run("help", "setup").stdout == world.run("setup", "--help").stdout


def test_verbose_names_the_settings_file(world):
    assert f"{world.env_file} (chosen by: CLAUDE_MAIL_ENV)" in world.run("status", "-v").stderr


def test_a_kind_that_the_log_lacks_brings_those_it_has(world):
    world.ask("Hi", sign=False)
    world.run("poll")
    assert world.run("log", "--kind", "rejected").stdout == "No events. The log has these kinds: ignored.\n"
