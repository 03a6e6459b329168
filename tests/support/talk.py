"""A person's side of a conversation with the bot, and a look into its journal."""

import re
import sqlite3
import subprocess
import time
from contextlib import closing
from email import message_from_bytes, policy
from email.utils import formatdate
from html import unescape
from urllib.parse import parse_qs, urlsplit

from claude_mail.mail.text.written import CODE


def text(message):
    return message.get_body(("plain",)).get_content().replace("\r\n", "\n")


def header(raw, name):
    return str(message_from_bytes(raw, policy=policy.default)[name])


def poll(world, status=0):
    done = world.run("poll")
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def exchange(world, body, **options):
    """Send a mail, make a pass, and return the last thing that was sent."""
    before = len(world.sent)
    # The same words in the same second would be a replay, and only a test is that quick.
    date = formatdate(time.time() - 60 * (before % 1000))
    world.ask(body, **options | {"headers": {"Date": date, **options.get("headers", {})}})
    done = poll(world)
    assert len(world.sent) > before, done.stderr
    return world.sent[-1]


def quoting(message, words):
    quote = "".join(f"> {line}\n" for line in text(message).splitlines())
    return f"{words}\n\nOn Fri, 1 Jan 2027 at 10:00, Claude <{message['From']}> wrote:\n{quote}"


def answer(world, message, words, **options):
    """Reply as a phone does: on top, with all below quoted."""
    return exchange(world, quoting(message, words), reply_to=message, **options)


def code(message):
    return re.search(CODE, text(message))[0]


def sql(world, statement, *parameters):
    with closing(sqlite3.connect(world.state_dir / "journal.sqlite", timeout=30)) as db, db:
        return db.execute(statement, parameters).fetchall()


def git(folder, *args):
    who = ["-c", "user.name=Ana", "-c", "user.email=ana@home.example", "-c", "init.defaultBranch=main"]
    env = {"PATH": "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin", "HOME": str(folder)}
    done = subprocess.run(
        ["git", *who, *args], cwd=folder, env=env, check=True, capture_output=True, text=True
    )
    return done.stdout.strip()


def alive(pid):
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def desk(world, name, toml):
    folder = world.env_file.parent / "desks" / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "desk.toml").write_text(toml)
    return folder


def folder(world, name):
    with world.client(None) as client:
        if not client.folder_exists(name):
            return []
        client.select_folder(name, readonly=True)
        found = client.fetch(client.search("ALL"), ["BODY.PEEK[]"])
    return [message_from_bytes(data[b"BODY[]"], policy=policy.default) for data in found.values()]


def unseen(world):
    """Counting from 1 on any server: pymap's UIDs start at 101."""
    return [uid % 100 for uid in world.unseen()]


def buttons(message):
    """Each button's label, with the subject and body of the mail that it opens."""
    page = message.get_body(("html",)).get_content()
    links = re.findall(r'(?s)<a [^>]*href="(mailto:[^"]*)"[^>]*>(.*?)</a>', page)
    fields = ((label.strip(), parse_qs(urlsplit(unescape(link)).query)) for link, label in links)
    return {label: (field["subject"][0], field["body"][0]) for label, field in fields}


def press(world, message, label, added="", **options):
    subject, body = buttons(message)[label]
    return exchange(world, body + added, subject=subject, **options)
