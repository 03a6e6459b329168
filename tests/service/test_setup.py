import json
import re
import signal
from functools import partial
from urllib.parse import unquote

import pexpect
import psutil
import pytest

from claude_mail.config import envfile
from claude_mail.demo.world import COMMAND, World
from claude_mail.service import setup
from support import stand_in
from support.rig import write
from support.schedulers import Machine
from support.waiting import until

PLUMBING = ("TLS_CA_FILE", "DNS_SERVER", "CLAUDE_BIN", "STATE_DIR")
SERVERS = ("IMAP_HOST", "IMAP_PORT", "SMTP_HOST", "SMTP_PORT")


def start_afresh(world, *names):
    """Delete the settings file. Returns the flags that lead to the loopback servers."""
    old = envfile.read(world.env_file)
    world.env_file.unlink()
    return [f"--set={name}={old[name]}" for name in (*PLUMBING, *names) if name in old]


def by_flags(machine, *more, password=None, **options):
    world = machine.world
    flags = [*start_afresh(world, *SERVERS), "--address", world.bot, "--owner", f"Ana <{world.owner}>"]
    stdin = f"{password or world.password}\r\n"
    return machine.run("setup", *flags, "--password-stdin", *more, input=stdin, **options)


def wizard(machine, flags):
    env = machine.world.environ() | machine.env
    words = [*COMMAND[1:], "setup", *flags]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
    options = {"env": env, "cwd": machine.world.home, "preexec_fn": heed_ctrl_c}
    return pexpect.spawn(COMMAND[0], words, encoding="utf-8", timeout=30, **options)


def converse(child, *turns):
    screen = ""
    for question, answer in turns:
        child.expect_exact(question)
        screen += child.before
        child.sendline(answer)
    screen += child.read()
    child.close()
    return screen


def test_from_a_terminal_to_an_answered_mail(machine, world):
    world.ask("An old newsletter", "News", "news@list.example")
    child = wizard(machine, start_afresh(world))
    screen = converse(
        child,
        ("The bot's own address", "claude"),
        ("not a whole address", world.bot),
        ("IMAP server", f"127.0.0.1:{world.imap.port}"),
        ("SMTP server", f"127.0.0.1:{world.smtp.port}"),
        ("Your own address", world.owner),
        ("(not shown): ", "a wrong one"),
        ("(not shown): ", world.password),
        ("1 unread mail", "Yes"),
        ("working folder", "~/my work"),
        ("Install the job", ""),
    )
    settings = world.settings()
    assert child.exitstatus == 0, screen
    assert world.password not in screen
    assert f"[ok:{settings.phrase}]" in screen
    assert world.env_file.stat().st_mode & 0o777 == 0o600
    assert settings.workspace == world.home / "my work"
    assert len(machine.loaded) == 1

    [welcome] = world.sent
    assert welcome.recipients == [world.owner]
    quoted = "".join(f"> {line}\n" for line in welcome.get_body(("plain",)).get_content().splitlines())
    world.ask(f"Hello there\n\nOn Friday, claude <{world.bot}> wrote:\n{quoted}", reply_to=welcome)
    [link] = re.findall(r'href="mailto:(.*?)\?subject=(.*?)"', welcome.get_body(("html",)).get_content())
    world.ask("From the link", unquote(link[1]), to=link[0])
    assert world.run("poll").returncode == 0
    answers = "".join(mail.get_body(("plain",)).get_content() for mail in world.sent[1:])
    assert len(world.sent) == 3
    assert "Hello there" in answers
    assert "From the link" in answers
    assert settings.phrase not in answers


@pytest.mark.parametrize("key", ["c", "d"])
def test_leaving_the_wizard_writes_nothing(machine, world, key):
    child = wizard(machine, start_afresh(world))
    child.expect_exact("The bot's own address")
    # Python's readline draws the prompt and then waits. A signal in between is seen only at the next key.
    until(lambda: psutil.Process(child.pid).status() == psutil.STATUS_SLEEPING)
    child.sendcontrol(key)
    assert "Traceback" not in converse(child)
    assert child.exitstatus in (1, 130)
    assert not world.env_file.exists()


def test_flags_do_the_same_with_an_awkward_password(tmp_path):
    with World(tmp_path, password=" p'a\"s #s $HOME ${x} \\n\\") as world:
        done = by_flags(Machine(world), "--json", "--workspace", "relative")
        assert json.loads(done.stdout)["welcomed"], done.stderr
        assert envfile.read(world.env_file)["MAIL_PASSWORD"] == world.password
        assert world.settings().workspace == world.home / "relative"
        assert world.settings().phrase not in done.stdout + done.stderr


def test_a_second_run_keeps_what_is_there(machine, world):
    by_flags(machine)
    world.env_file.write_text(text := f"# mine\n{world.env_file.read_text()}MAX_PARALLEL=2 # slow laptop\n")
    world.ask("A reply that is still unread")
    assert machine.run("setup").returncode == 0
    assert (world.env_file.read_text(), len(world.sent)) == (text, 1)
    assert machine.run("setup", "--owner", "bo@home.example").returncode == 0
    assert world.env_file.read_text() == text.replace(f"'Ana <{world.owner}>'", "bo@home.example")
    assert world.sent[1].recipients == ["bo@home.example"]


def test_another_mailbox_does_not_inherit_the_password(machine, world):
    before = world.env_file.read_text()
    assert "--identity NAME" in machine.run("setup", "--address", "other@bot.example").stderr
    assert world.env_file.read_text() == before


def test_unread_mail_needs_consent(machine, world):
    world.ask("Personal", "Hello", "friend@else.example")
    saved = world.env_file.read_text()
    done = by_flags(machine)
    assert (done.returncode, world.env_file.exists(), world.sent) == (1, False, [])
    assert "--take-over" in done.stderr
    world.env_file.write_text(saved)
    assert by_flags(machine, "--take-over", "--no-welcome").returncode == 0
    assert (len(world.unseen()), world.sent) == (1, [])


@pytest.mark.parametrize(
    ("more", "status", "said"),
    [
        (["--set", "SMTP_PASSWORD=wrong"], 1, "SMTP server"),
        (["--set", "MAIL_USER=nobody"], 1, "IMAP server"),
        (["--provider", "microsoft", "--set", "MAIL_USER=nobody"], 1, "Forwarding and IMAP"),
        (["--owner", World.bot], 1, "its own address"),
        (["--set", "SMTP_PASS=x"], 2, "'SMTP_PASS' is not a setting (did you mean SMTP_PASSWORD?)"),
        (["--set", "IMAP_HSOT=x"], 2, "did you mean IMAP_HOST"),
        (["--set", "MAIL_FOOTER=a\nREQUIRE_AUTH_PASS=false"], 1, "control character"),
    ],
)
def test_nothing_is_written_unless_all_works(machine, world, more, status, said):
    done = by_flags(machine, *more)
    assert (done.returncode, world.env_file.exists()) == (status, False)
    assert said in done.stderr


def test_the_provider_is_found_by_mx_and_the_missing_flag_named(machine, world):
    world.dns.mx["bot.example"] = ["in1-smtp.messagingengine.com"]
    done = machine.run("setup", *start_afresh(world), "--address", world.bot, "--owner", world.owner)
    assert done.returncode == 2  # before any login
    assert all(words in done.stderr for words in ("fastmail", "app password", "--password-stdin"))


@pytest.mark.parametrize(
    ("host", "name"),
    [
        ("ASPMX.L.GOOGLE.COM.", "gmail"),
        ("x.mail.protection.outlook.com", "microsoft"),
        ("notgoogle.com", "other"),
    ],
)
def test_an_mx_names_a_provider_by_whole_labels(host, name):
    assert setup.by_mx([host]).name == name


def test_a_token_command_replaces_the_password(dovecot_world):
    world = dovecot_world
    assert Machine(world).run("setup", "--oauth-command", f"echo {world.password}").returncode == 0
    assert "MAIL_PASSWORD" not in envfile.read(world.env_file)
    assert set(world.smtp.logins) == {"XOAUTH2"}


def test_the_password_can_live_in_the_keychain(machine, world, tmp_path):
    (tmp_path / "scratch_keys.py").write_text(
        "import pathlib, keyring.backend\n"
        "class Keys(keyring.backend.KeyringBackend):\n"
        "    priority = 1\n"
        "    def set_password(self, service, user, secret): (pathlib.Path.home() / user).write_text(secret)\n"
        "    def get_password(self, service, user): return (pathlib.Path.home() / user).read_text()\n"
    )
    env = {"PYTHONPATH": str(tmp_path), "PYTHON_KEYRING_BACKEND": "scratch_keys.Keys"}
    assert by_flags(machine, "--keychain", env=env).returncode == 0
    assert world.password not in world.env_file.read_text()
    assert (world.home / world.bot).read_text() == world.password
    assert len(world.sent) == 1


def test_an_identity_gets_its_own_file(machine, world):
    assert by_flags(machine, "--identity", "work").returncode == 0
    assert envfile.read(world.home / ".config/claude-mail/identities/work/.env")["MAIL_ADDRESS"] == world.bot
    assert not world.env_file.exists()


def test_a_slip_costs_one_question(machine, world):
    (world.home / "a file").touch()
    child = wizard(machine, [*start_afresh(world), "--no-install"])
    screen = converse(
        child,
        ("The bot's own address", world.bot),
        ("IMAP server", "imaps://127.0.0.1"),
        ("write a host name", f"127.0.0.1:{world.imap.port}"),
        ("SMTP server", f"127.0.0.1:{world.imap.port}"),
        ("Your own address", world.bot.replace("@", "+me@")),
        ("that is the bot's mailbox", world.owner[:-2] + "e\x1b[Dl"),  # the left arrow
        ("(not shown): ", world.password),
        ("host:port [", f"127.0.0.1:{world.smtp.port}"),
        ("working folder", "~/a file/work"),
        ("cannot write in", "~/work"),
    )
    settings = world.settings()
    assert child.exitstatus == 0, screen
    assert (settings.owner, settings.smtp[0].port) == (world.owner, world.smtp.port)
    assert settings.workspace == world.home / "work"


def test_password_stdin_at_a_terminal_does_not_show_it(machine, world):
    child = wizard(machine, ["--password-stdin", "--no-install", "--no-welcome"])
    screen = converse(child, ("(not shown): ", world.password))
    assert child.exitstatus == 0
    assert world.password not in screen


def test_a_workspace_that_cannot_be_made_is_named(machine, world):
    done = by_flags(machine, "--workspace", world.ca_file)
    assert "choose another WORKSPACE" in done.stderr
    assert not world.env_file.exists()


def test_it_says_when_claude_could_not_answer(machine, world):
    stand_in.log_out(world)
    done = by_flags(machine)
    assert done.returncode == 0
    assert "claude auth login" in done.stdout.partition("Still to fix")[2]


def test_advice_keeps_the_identity(machine, world):
    assert "`claude-mail --identity work setup`" in machine.run("status", "--identity", "work").stderr
    assert "`claude-mail --identity work install`" in by_flags(machine, "--identity", "work").stdout


def test_each_identity_has_its_own_workspace(machine, world):
    assert by_flags(machine, "--identity", "work").returncode == 0
    stored = envfile.read(world.home / ".config/claude-mail/identities/work/.env")
    assert stored["WORKSPACE"] == str(world.home / "claude-mail-workspace-work")


THEIRS = {
    "docs": {"command": "docs-server", "env": {"TOKEN": "${DOCS_KEY}"}},
    "db": {"url": "http://127.0.0.1/db"},
}


def an_engineers_home(world):
    for file in ("api/.git/HEAD", "api/pyproject.toml", "web/ui/package.json", "web/node_modules/Cargo.toml"):
        write(world.home / "code" / file)
    write(world.home / "code" / ".mcp.json", '{"mcpServers": {"cloned": {"command": "x"}}}')
    everywhere = {"docs": THEIRS["docs"], "mail": {"command": "claude-mail", "args": ["mcp"]}}
    projects = {str(world.home / "code"): {"mcpServers": {"db": THEIRS["db"]}}}
    write(world.home / ".claude.json", json.dumps({"mcpServers": everywhere, "projects": projects}))
    return world.env_file.with_name("mcp.json")


def test_it_offers_what_it_finds_and_asks_once(machine, world):
    copies = an_engineers_home(world)
    child = wizard(machine, ["--workspace", "code", "--no-welcome"])
    screen = converse(
        child,
        ("Python, JavaScript projects", "n"),
        ("MCP servers db, docs.", "dcs"),
        ("did you mean docs", "docs"),
        ("40 to 50 MB", "--watch"),
    )
    assert child.exitstatus == 0, screen
    assert (world.settings().sandbox_hosts, world.settings().desk("").checkout) == ((), "thread")
    assert json.loads(copies.read_text()) == {"mcpServers": {"docs": THEIRS["docs"]}}
    assert copies.stat().st_mode & 0o777 == 0o600
    assert "answers at once" in screen.rpartition("now runs")[2]
    assert "need DOCS_KEY" in screen
    assert "as it was" in converse(wizard(machine, ["--no-welcome"]))


def test_with_no_terminal_only_flags_open_anything(machine, world):
    copies = an_engineers_home(world)
    by_flags(machine, "--workspace", "code", "--set", "CHECKOUT=shared")
    assert (world.settings().sandbox_hosts, copies.exists()) == ((), False)
    machine.run("setup", "--registries", "--copy-mcp", "--set", "SANDBOX_HOSTS=git.example")
    hosts = "git.example pypi.org files.pythonhosted.org registry.npmjs.org registry.yarnpkg.com"
    assert (world.settings().sandbox_hosts, world.settings().desk("").checkout) == (
        tuple(hosts.split()),
        "shared",
    )
    assert json.loads(copies.read_text()) == {"mcpServers": THEIRS}


def test_an_install_in_use_keeps_its_shared_tree(machine, world):
    machine.run("setup", "--no-welcome")
    write(world.workspace / ".git" / "HEAD")
    machine.run("setup", "--no-welcome")
    assert "CHECKOUT" not in envfile.read(world.env_file)


def test_the_welcome_has_a_card_whose_address_needs_no_phrase(machine, world):
    machine.run("setup")
    machine.run("setup", "--provider", "migadu", "--welcome")
    unknown_provider, welcome = world.sent
    assert not list(unknown_provider.iter_attachments()) and "contact card" not in unknown_provider.text
    [card] = welcome.iter_attachments()
    [address] = re.findall(r"EMAIL.*:(\S+)", card.get_content())
    assert (address, "vcard" in card.get_content_type()) == (f"claude+{world.phrase}@bot.example", True)
    world.ask("See below", "Fwd: a bug", to=address)
    world.run("poll")
    assert "See below" in world.sent[2].text
