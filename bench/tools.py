"""The mailbox tools beside himalaya and mcp-email-server.

Both peers are installed into .tools/, himalaya by micromamba. Every answer is checked, so that a
fast failure cannot win.
"""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from rig import INSTALLED, TOOLS, Cost, Row, World, mailbox, side_by_side

from support.dovecot import ordinary_mails
from support.faces import mcp_client, mcp_face

ROUNDS = 11
HIMALAYA, MCP_PEER = "himalaya=1.1.0", "mcp-email-server==1.13.3"
MAILS = 5000
SIGNED = 20  # the newest, whose DKIM signatures we verify and the peers do not
HIMALAYA_CONFIG = """\
[accounts.bench]
default = true
email = "{server.user}"
backend.type = "imap"
backend.host = "{server.host}"
backend.port = {server.port}
backend.encryption.type = "{server.tls}"
backend.login = "{server.user}"
backend.auth.type = "password"
backend.auth.raw = "{password}"
"""


def beside_himalaya(delay: float = 0.05) -> Iterator[Row]:
    program, prefix = TOOLS / "himalaya" / "bin" / "himalaya", TOOLS / "himalaya"
    if not program.exists():
        if not shutil.which("micromamba"):
            sys.exit("himalaya comes from conda-forge: install micromamba first")
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", HIMALAYA], check=True
        )
    cases = {
        "list": (["list"], ["envelope", "list", "--page-size", "20"], "Signed 20"),
        "search": (["search", "--subject", "4242"], ["envelope", "list", "subject", "4242"], "Report 4242"),
        "read": (["read", MAILS], ["message", "read", "--preview", MAILS], "Signed text 20"),
    }
    with _filled(MAILS, delay) as world:
        config = world.folder / "himalaya.toml"
        config.write_text(HIMALAYA_CONFIG.format(server=world.settings().imap, password=world.password))
        for work, (ours, theirs, expected) in cases.items():
            commands = [INSTALLED, *ours], [program, "-c", config, *theirs]
            yield _race(f"`{work}`", "himalaya", [partial(_run, world, c) for c in commands], expected)


def beside_mcp_peer(delay: float = 0) -> Iterator[Row]:
    venv = TOOLS / "mcp-email-server"
    program = venv / "bin" / "mcp-email-server"
    if not program.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin" / "pip", "install", "-q", MCP_PEER], check=True)
    with _filled(MAILS, delay) as world:
        server = world.settings().imap
        account = {"ACCOUNT_NAME": "bench", "EMAIL_ADDRESS": world.bot, "PASSWORD": world.password}
        account |= {"IMAP_HOST": server.host, "IMAP_PORT": str(server.port)}
        env = _environ(world) | {f"MCP_EMAIL_SERVER_{name}": value for name, value in account.items()}
        quietly = ["/bin/sh", "-c", 'exec "$0" stdio 2>/dev/null', str(program)]
        with mcp_face(world) as ours, mcp_client(quietly, env, world.home) as peer:
            listing = partial(peer, "list_emails_metadata", account_name="bench", page_size=20)
            content = partial(peer, "get_emails_content", account_name="bench", email_ids=[str(MAILS)])
            term = {"subject": "4242"}
            cases = {
                "list": (partial(ours, "list"), listing, "Signed 20"),
                "search": (partial(ours, "search", **term), partial(listing, **term), "Report 4242"),
                "read": (partial(ours, "read", uid=MAILS), content, "Signed text 20"),
            }
            for work, (*calls, expected) in cases.items():
                yield _race(f"MCP {work}", "mcp-email-server", calls, expected)


def large_folder(delay: float = 0) -> Iterator[Row]:
    with _filled(50_000, delay) as large, _filled(200, delay) as small:
        lists = [partial(_run, world, [INSTALLED, "list"]) for world in (large, small)]
        yield _race("`list` of 50,000 mails", "200 mails", lists, "Signed 20")
        if not delay:  # the world's own client does not go through the proxy
            opens = [partial(_open_only, world) for world in (large, small)]
            yield _race("Of that, the server's login and EXAMINE", "200 mails", opens, "EXISTS")


def _open_only(world: World) -> object:
    with world.client(None) as client:
        return client.select_folder("INBOX", readonly=True)


@contextmanager
def _filled(count: int, delay: float) -> Iterator[World]:
    with mailbox(delay, AGENT_READ="all") as world:  # so that ours returns as much as the peer does
        signed = [world.mail(f"Signed text {n}", f"Signed {n}") for n in range(1, SIGNED + 1)]
        world.imap.load([*ordinary_mails(count - SIGNED), *signed])
        time.sleep(2)  # Dovecot trusts its index only once a Maildir has been still for a moment
        world.unseen()
        yield world


def _environ(world: World) -> dict[str, str]:
    return world.environ() | {"SSL_CERT_FILE": str(world.ca_file)}


def _run(world: World, command: Sequence[object]) -> object:
    return subprocess.run(
        [*map(str, command)], env=_environ(world), cwd=world.home, capture_output=True
    ).stdout


def _race(work: str, against: str, calls: Sequence[Callable[[], object]], expected: str) -> Row:
    def timed(call: Callable[[], object]) -> Cost:
        began = time.perf_counter()
        answer = call()
        took = time.perf_counter() - began
        assert expected in str(answer), f"{work}: {answer}"
        return Cost(took * 1000, 0)

    costs = side_by_side({"ours": partial(timed, calls[0]), "theirs": partial(timed, calls[1])}, ROUNDS)
    ours, theirs = costs["ours"].ms, costs["theirs"].ms
    return Row(work, f"{ours:.0f} ms", f"{against}: {theirs:.0f} ms", f"{theirs / ours:.2f}x the speed")
