"""Each feature, by mail and at the desk, at its usual size and at ten times that.

A time is that of the whole process, with an agent that answers at once. All prose is cut at random from
Python's own manual, which nothing here was tuned to.
"""

import json
import random
import resource
import sqlite3
import statistics
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from email.message import EmailMessage
from email.utils import formatdate
from itertools import count
from pathlib import Path
from pydoc_data.topics import topics

from rig import INSTALLED, ROOT, Row, World, mailbox, run

from claude_mail.journal import grants, threads
from claude_mail.journal.db import FORMAT, Journal
from claude_mail.records import Grant, GrantKind
from support import past, stand_in
from support.rig import write
from support.talk import buttons, code, git, quoting, sql, text

ROUNDS = 3
MANUAL = "\n".join(topics.values())


class Owner:
    """Uses one mailbox, and notes the time of each step that is given a name."""

    def __init__(self, world: World, scale: int) -> None:
        self.world, self.scale = world, scale
        self.times: dict[str, list[tuple[float, float]]] = defaultdict(list)  # on the clock, and of CPU
        self._chance, self._mails = random.Random(1), count()
        stand_in.install(world)

    def prose(self, size: int) -> str:
        start = self._chance.randrange(len(MANUAL) - size)
        return MANUAL[start : start + size]

    def type(self, *words: str, name: str = "") -> None:
        before = _cpu_ms()
        cost = run([INSTALLED, *words], self.world.environ())
        if name:
            self.times[name].append((cost.ms, _cpu_ms() - before))

    def mail(self, body: str, name: str = "", expect: str = "", **options: object) -> EmailMessage:
        before = len(self.world.sent)
        date = formatdate(time.time() - 10 * next(self._mails))  # or the same words would be a replay
        self.world.ask(body, headers={"Date": date}, **options)
        self.type("poll", name=name)
        [answer] = self.world.sent[before:]
        assert expect in text(answer), text(answer)
        return answer

    def reply(self, to: EmailMessage, words: str, name: str = "", expect: str = "") -> EmailMessage:
        return self.mail(quoting(to, words), name, expect, reply_to=to)

    def will_run(self, *commands: str, saying: str = "Done.") -> None:
        calls = (stand_in.call("Bash", command=command) for command in commands)
        stand_in.script(self.world, *calls, stand_in.say(saying))

    def commit_files(self, folder: Path, files: int) -> None:
        for number in range(files):
            write(folder / f"part{number // 20}" / f"page{number}.txt", self.prose(2000))
        git(folder, "init")
        git(folder, "add", "-A")
        git(folder, "commit", "-m", "Start")

    def will_edit(self, files: int) -> None:
        pages = " ".join(f"part{number // 20}/page{number}.txt" for number in range(files))
        self.will_run(f"sed -i 's/ the / the {next(self._mails)} /' {pages}")


def features(delay: float = 0) -> Iterator[Row]:
    for scene in (long_answers, long_threads, lists, changes, checkouts, pushes, reports, migration):
        owners = []
        for scale in (1, 10):
            with mailbox(delay) as world:
                owners.append(Owner(world, scale))
                scene(owners[-1])
        for name in owners[0].times:
            usual, large = ([*map(statistics.median, zip(*o.times[name], strict=True))] for o in owners)
            shown = [f"{clock:.0f} ms ({cpu:.0f} of CPU)" for clock, cpu in (usual, large)]
            yield Row(name, shown[0], f"Ten times: {shown[1]}", f"{large[0] / usual[0]:.1f}x")


def long_answers(owner: Owner) -> None:
    owner.world.configure(CLAUDE_PERMISSION_MODE="acceptEdits")
    for _ in range(ROUNDS):
        owner.will_run("echo one", saying=owner.prose(2900 * owner.scale))
        held = owner.mail("Explain it", "An answer of 3 kB")
        owner.will_run()
        done = owner.reply(held, "go", "`go` above a quote of 3 kB", "echo one: done")
        owner.will_run()
        owner.mail("And then?", "A reply with no quote, after 3 kB", reply_to=done)


def long_threads(owner: Owner) -> None:
    owner.world.configure(CLAUDE_PERMISSION_MODE="acceptEdits")
    last = owner.mail("Explain it")
    for _ in range(5 * owner.scale // 2):
        owner.will_run(saying=owner.prose(3000))
        last = owner.reply(last, "Tell me more.")
    for number in range(ROUNDS):
        owner.will_run(f"echo {number}", saying=owner.prose(3000))
        lines = quoting(last, "See below.").split("\n")
        lines.insert(len(lines) // 2, "\nWhy is that so?\n")
        held = owner.mail("\n".join(lines), "Words inside the quote, a thread of 5 mails", reply_to=last)
        owner.will_run(saying=owner.prose(3000))
        last = owner.reply(held, "go", "`go` above a quote, a thread of 5 mails", f"echo {number}: done")


def lists(owner: Owner) -> None:
    owner.world.configure(CLAUDE_PERMISSION_MODE="acceptEdits")

    def hold() -> EmailMessage:
        owner.will_run(*(f"echo step {number} | tee -a log" for number in range(2 * owner.scale)))
        return owner.mail("Do it", "Holding a list of 2 actions", f"{2 * owner.scale}. Held")

    for _ in range(ROUNDS):
        owner.reply(hold(), "go", "`go` for 2 actions", "log: done")
        subject, body = buttons(hold())["Go"]
        owner.mail(body, "The Go button for 2 actions", "log: done", subject=subject)
        owner.type("approve", code(hold()), name="`claude-mail approve` for 2 actions")
        owner.type("poll")
    assert len((owner.world.workspace / "log").read_text().splitlines()) == ROUNDS * 3 * 2 * owner.scale


def changes(owner: Owner) -> None:
    owner.commit_files(owner.world.workspace, 500 * owner.scale)
    size = "5 of 500 files"
    for _ in range(ROUNDS):
        owner.will_edit(5 * owner.scale)
        edited = owner.mail("Edit them", f"Editing {size}", "changed part0/")
        for word in ("diff", "undo", "redo"):
            owner.reply(edited, word, f"`{word}`, {size}", "part0/")
        for word in ("undo", "redo"):
            owner.type(word, name=f"`claude-mail {word}`, {size}")


def checkouts(owner: Owner) -> None:
    owner.world.configure(CHECKOUT="thread")
    owner.commit_files(owner.world.workspace, 500 * owner.scale)
    for _ in range(ROUNDS):
        owner.will_edit(5 * owner.scale)
        edited = owner.mail("Edit them", "Editing 5 of 500 files in a new checkout", "changed part0/")
        owner.reply(edited, "apply", "`apply`, 5 of 500 files", "part0/")
    for _ in range(ROUNDS):
        owner.type("checkouts", "list", name=f"`claude-mail checkouts list`, {ROUNDS} of 500 files each")


def pushes(owner: Owner) -> None:
    work = owner.world.workspace
    owner.commit_files(work, 20)
    git(owner.world.folder, "init", "--bare", "remote.git")
    git(work, "remote", "add", "origin", "../remote.git")
    git(work, "push", "-u", "origin", "main")
    for number in range(5 * owner.scale):
        write(work / "part0" / f"page{number % 20}.txt", owner.prose(2000))
        git(work, "commit", "-am", f"Rewrite page {number}")
    for _ in range(ROUNDS):
        owner.will_run("git push origin main")
        owner.mail("Push it", "The preview of a push of 5 commits", "Rewrite page")


def reports(owner: Owner) -> None:
    world, scale = owner.world, owner.scale
    with Journal(world.settings()) as journal, journal.transaction():
        for number in range(500 * scale):
            ago, held = 30 * 86400 * (1 - number / 500 / scale), [past.command(f"git push origin b{number}")]
            texts = f"Request {number}", owner.prose(300), owner.prose(1500)
            made = past.request(journal, *texts, ago=ago, held=held * (number % 10 == 0)).thread
            if number % 100 == 0:
                grant = Grant(GrantKind.HOST, f"host{number}.example", f"Reaching host{number}.example")
                grants.add(journal, grant, threads.get(journal, made), standing=True)
    entry = '[[schedule]]\nname = "task {0}"\ncron = "{0} 4 1 1 *"\nprompt = "Look around."\n'
    world.settings().schedules_file.write_text("".join(map(entry.format, range(5 * scale))))
    for number in range(10 * scale):
        owner.commit_files(world.workspace / f"project{number}", 1)
        turns = [
            {"type": role, "cwd": str(world.workspace), "message": {"role": role, "content": content}}
            for _ in range(50)
            for role, content in (
                ("user", "Go on"),
                ("assistant", [{"type": "text", "text": owner.prose(2000)}]),
            )
        ]
        lines = "".join(json.dumps(turn, separators=(",", ":")) + "\n" for turn in turns)
        write(world.home / f".claude/projects/-work/{(session := uuid.uuid4())}.jsonl", lines)
    mails = {
        "help": ("10 projects", "undo"),
        "status": ("500 requests", "Request "),
        "cost": ("500 requests", "$"),
        "grants": ("5 grants", "host0.example"),
        "schedules": ("5 schedules", "task 4"),
        "sessions": ("10 sessions", str(session)[:4]),
    }
    for _ in range(ROUNDS):
        for word, (size, expect) in mails.items():
            owner.mail(word, f"`{word}`, {size}", expect)
        owner.mail("/project project7\nLook around", "`/project`, 10 projects", "project7")
        for words in ("status", "grants list", "schedules list"):
            size = mails[words.split()[0]][0]
            owner.type(*words.split(), name=f"`claude-mail {words}`, {size}")
    for _ in range(ROUNDS):
        owner.type("handoff", str(session), name="`claude-mail handoff`, 10 sessions")


def migration(owner: Owner) -> None:
    """The journal that the tests keep, with its threads many times over and all of them finished."""
    world = owner.world
    with closing(sqlite3.connect(":memory:")) as old:
        old.executescript((ROOT / "tests/journal/format-1.sql").read_text())
        for table in ("threads", "requests", "texts", "letters", "lists", "events"):
            if table in ("requests", "letters", "lists"):
                old.execute(f"UPDATE {table} SET state = (SELECT state FROM {table} WHERE id = 1)")
            columns = ", ".join(_in_copy(row[1]) for row in old.execute(f"PRAGMA table_info({table})"))
            old.execute(
                f"WITH RECURSIVE copies(n) AS (SELECT 1 UNION SELECT n + 1 FROM copies WHERE n < ?) "
                f"INSERT INTO {table} SELECT {columns} FROM {table}, copies",
                [200 * owner.scale - 1],
            )
        old.commit()
        world.state_dir.mkdir(0o700, exist_ok=True)
        for _ in range(ROUNDS):
            for file in world.state_dir.glob("journal*"):
                file.unlink()
            old.execute("VACUUM INTO ?", [str(world.state_dir / "journal.sqlite")])
            owner.type("poll", name="The pass that migrates a format 1 journal of 1,000 requests")
            assert sql(world, "PRAGMA user_version") == [(FORMAT,)]


def _in_copy(column: str) -> str:
    if column in ("id", "thread", "request", "uid"):
        return f"{column} + 100 * n"
    return f"{column} || n" if column in ("key", "message_id", "code") else column


def _cpu_ms() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (children.ru_utime + children.ru_stime) * 1000
