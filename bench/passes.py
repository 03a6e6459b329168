"""One pass, empty and with mail, beside bare imaplib and a minimal Node pass."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from email import message_from_bytes, policy
from functools import partial
from itertools import accumulate

from rig import INSTALLED, ROOT, TOOLS, Cost, Row, World, mailbox, peer_environ, run, set_agent, side_by_side

from support.dovecot import ordinary_mails

ROUNDS = 21
FLOOR = """
import imaplib, os, ssl
env = os.environ
context = ssl.create_default_context(cafile=env["TLS_CA_FILE"])
imap = imaplib.IMAP4_SSL(env["IMAP_HOST"], int(env["IMAP_PORT"]), ssl_context=context)
imap.login(env["MAIL_ADDRESS"], env["MAIL_PASSWORD"])
imap.select("INBOX")
imap.uid("SEARCH", "UNSEEN")
imap.logout()
"""


def node_pass() -> list[str]:
    folder = TOOLS / "node-peer"
    shutil.copytree(ROOT / "bench" / "node", folder, dirs_exist_ok=True)
    if not (folder / "node_modules").exists():
        subprocess.run(["npm", "install", "--silent"], cwd=folder, check=True)
    return [str(shutil.which("node")), str(folder / "pass.cjs")]


def poll(world: World, command: str = INSTALLED) -> Cost:
    return run([command, "poll"], world.environ())


def answering(world: World, argv: list[str], env: dict[str, str], mails: int = 1) -> Cost:
    """From the program's start until SMTP has accepted the last answer."""
    before, accepted = len(world.sent), []
    world.smtp.refuse_content = lambda _: accepted.append(time.perf_counter())
    for number in range(before, before + mails):
        world.ask(f"Please look at build {number}.\n\nThanks")
    began = time.perf_counter()
    cost = run(argv, env)
    assert len(world.sent) == before + mails
    return cost._replace(ms=(accepted[-1] - began) * 1000)


def empty(delay: float = 0) -> Iterator[Row]:
    with mailbox(delay) as world:
        contenders = {
            "installed": partial(poll, world),
            "run.sh": partial(poll, world, str(ROOT / "run.sh")),
            "node": partial(run, node_pass(), peer_environ(world)),
            "floor": partial(run, [sys.executable, "-c", FLOOR], peer_environ(world)),
        }
        costs = side_by_side(contenders, ROUNDS)
    node, bare, ours = costs["node"], costs["floor"], costs["installed"]
    for name in ("installed", "run.sh"):
        yield Row(
            f"Empty pass, {name}",
            f"{costs[name].ms:.0f} ms, {costs[name].mb:.1f} MB",
            f"Node pass: {node.ms:.0f} ms, {node.mb:.1f} MB",
            f"{node.ms / costs[name].ms:.2f}x faster, {costs[name].mb / node.mb:.2f} of the memory",
        )
    yield Row(
        "Empty pass",
        f"{ours.ms:.0f} ms",
        f"Bare imaplib: {bare.ms:.0f} ms",
        f"{ours.ms / bare.ms:.2f}x the floor",
    )


def floor(delay: float = 0) -> Iterator[Row]:
    """What a pass pays before any work of its own: each row adds to the one above."""
    steps = {
        "Python alone": "pass",
        "+ ssl, imaplib": "import ssl, imaplib",
        "+ imapclient": "import claude_mail.mail.imapclient_lean",
        "+ dotenv, sqlite3": "import dotenv, sqlite3, json",
        "+ the empty pass's own modules": "import claude_mail.poll.start, claude_mail.poll.inbox",
        "+ all that one mail needs": "import claude_mail.poll.loop, claude_mail.gate.proving;"
        "import claude_mail.agents.claude",
        "+ markdown-it": "import markdown_it",
    }
    start, end = "import gc, os; gc.disable()", "os._exit(0)"
    programs = zip(steps, accumulate(steps.values(), "{};{}".format), strict=True)
    contenders = {
        name: partial(run, [sys.executable, "-c", f"{start};{code};{end}"], {}) for name, code in programs
    }
    for name, cost in side_by_side(contenders, ROUNDS).items():
        yield Row(f"Start-up: {name}", f"{cost.ms:.0f} ms, {cost.mb:.1f} MB", "", "")


def full_mailbox(delay: float = 0) -> Iterator[Row]:
    with mailbox(delay) as bare, mailbox(delay) as full:
        full.imap.load(ordinary_mails(20_000))
        none, many = side_by_side({"none": partial(poll, bare), "many": partial(poll, full)}, ROUNDS).values()
    yield Row(
        "Empty pass, 20,000 read mails",
        f"{many.ms:.0f} ms",
        f"No mail: {none.ms:.0f} ms",
        f"{many.ms / none.ms:.2f}x",
    )


def one_mail(delay: float = 0) -> Iterator[Row]:
    for kind, answer in {"plain": "All done.", "Markdown": "All **done**: see `make test`."}.items():
        with mailbox(delay) as world, mailbox(delay) as peers:  # we would take up what the peer has read
            set_agent(world, answer=answer)
            set_agent(peers, answer=answer)
            contenders = {
                "installed": partial(answering, world, [INSTALLED, "poll"], world.environ()),
                "run.sh": partial(answering, world, [str(ROOT / "run.sh")], world.environ()),
                "node": partial(answering, peers, node_pass(), peer_environ(peers)),
            }
            costs = side_by_side(contenders, ROUNDS)
        node = costs.pop("node")
        for name, cost in costs.items():
            work = f"One mail, {kind} answer, {name}"
            yield Row(
                work, f"{cost.ms:.0f} ms", f"Node pass: {node.ms:.0f} ms", f"{node.ms / cost.ms:.2f}x faster"
            )


def burst(delay: float = 0) -> Iterator[Row]:
    for slots in (4, 20):
        with mailbox(delay, MAX_PARALLEL=slots) as world:
            set_agent(world, seconds=1)
            answer = partial(answering, world, [INSTALLED, "poll"], world.environ())
            one, many = side_by_side({"one": answer, "many": partial(answer, 20)}, 3).values()
        yield Row(
            f"20 mails, 1 s agent, {slots} slots",
            f"{many.ms / 1000:.2f} s",
            f"One mail: {one.ms / 1000:.2f} s",
            f"{many.ms / one.ms:.2f}x",
        )


def behind_strangers(delay: float = 0) -> Iterator[Row]:
    with mailbox(delay) as world:
        world.imap.load(ordinary_mails(5000), seen=False)
        took = answering(world, [INSTALLED, "poll"], world.environ()).ms / 1000
        assert not world.unseen()
        yield Row(
            "One request behind 5,000 strangers' mails",
            f"{took:.2f} s",
            "",
            f"{len(world.dns.queries)} DNS query in all",
        )


def large_mail(delay: float = 0) -> Iterator[Row]:
    def answer_one(world: World, megabytes: float) -> Cost:
        mail = message_from_bytes(world.mail("See the file", sign=False), policy=policy.SMTP)
        mail.add_attachment(os.urandom(int(megabytes * 730_000)), "application", "zip", filename="data.zip")
        world.deliver(world.sign(mail.as_bytes()))
        return poll(world)

    with mailbox(delay) as world:
        small, large = side_by_side({str(mb): partial(answer_one, world, mb) for mb in (2.5, 25)}, 3).values()
        assert len(world.sent) == 8
    yield Row(
        "A 25 MB mail",
        f"{large.ms:.0f} ms, {large.mb:.0f} MB",
        f"2.5 MB: {small.ms:.0f} ms, {small.mb:.0f} MB",
        f"{large.ms / small.ms:.1f}x the time, {large.mb / small.mb:.1f}x the memory",
    )
