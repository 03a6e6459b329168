"""A pass that stays: lingering, being woken, and backing off."""

import subprocess
import sys
import time

from claude_mail.journal import lock
from claude_mail.poll import lingering
from support import stand_in as agent
from support.talk import quoting, sql, text
from support.waiting import until

AT_THE_DESK = """
import sys
from claude_mail.config import places, settings
from claude_mail.journal import threads, transitions
from claude_mail.journal.db import Journal
from claude_mail.poll.start import hand_over
from claude_mail.records import Contents

ours, key = settings.load(places.choose()), sys.argv[1]
with Journal(ours) as journal:
    thread = threads.begin(journal, ours.owner, "", key)
    transitions.accept(journal, thread, key, None, ours.owner, Contents(key, key, key))
print(hand_over(ours).skipped)
"""


def at_the_desk(world, words):
    """Whether a pass that was running took it."""
    argv = [sys.executable, "-c", AT_THE_DESK, words]
    return subprocess.check_output(argv, env=world.environ(), text=True, timeout=60) == "True\n"


def test_a_pass_lingers_after_an_answer_until_it_is_asked_to_leave(proxied):
    world, settings = proxied, proxied.settings()
    world.ask("Spam", sender="eve@elsewhere.example")
    assert world.run("poll", "--linger").returncode == 0
    world.ask("Hello")
    process = world.start("poll", "--linger", "--quiet")
    first = until(lambda: world.sent and lingering.until(settings))
    until(lambda: world.proxy.said().endswith(b"IDLE\r\n") and not world.unseen())
    assert world.run("poll", "--linger").returncode == 0

    world.proxy.hang_up()  # as a change of network does
    world.ask(quoting(world.sent[0], "And then?"), reply_to=world.sent[0])
    until(lambda: lingering.until(settings) > first)
    assert at_the_desk(world, "Third")
    until(lambda: len(sql(world, "SELECT 1 FROM outgoing WHERE state = 'filed'")) == 3)
    assert lingering.end(settings) and process.wait(30) == 0 and not lock.running(settings)


def test_lingering_ends_by_itself(world):
    world.configure(LINGER=1)
    world.ask("Hello")
    assert world.run("poll", "--linger").returncode == 0
    [(answered,)] = sql(world, "SELECT time FROM events WHERE kind = 'answered'")
    assert time.time() > answered + 0.9 and lingering.until(world.settings()) is None


def test_with_no_pass_running_the_desk_makes_one_even_while_imap_is_down(world):
    world.imap.stop()
    assert not at_the_desk(world, "Offline") and "Offline" in text(world.sent[0])


def test_watch_stays_and_backs_off_after_a_refused_login(proxied):
    world = proxied
    world.configure(MAIL_PASSWORD="wrong-one")
    world.ask("Hello")
    process = world.start("watch")
    until(lambda: lock.running(world.settings()) and b"AUTHENTICATIONFAILED" in world.proxy.said("server"))
    for _ in range(3):  # rounds go by
        tick = lock.last_tick(world.settings())
        until(lambda tick=tick: lock.wake(world.settings()) or lock.last_tick(world.settings()) > tick)
    assert world.proxy.connections == 1 and process.poll() is None
    world.configure(MAIL_PASSWORD=world.password)
    until(lambda: world.sent)
    assert len(agent.runs(world)) == 1
