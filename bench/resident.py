"""`watch`: how soon it answers and how much it holds; and a thousand requests under random kills."""

import random
import statistics
import time
from collections.abc import Iterator

import psutil
from rig import Row, mailbox

from support import stand_in
from support.proxy import Proxy
from support.waiting import until


def latency(delay: float = 0) -> Iterator[Row]:
    """From the IDLE notice, as it passes a proxy, to the reply's 250. TLS is off, to see both."""
    notices: dict[int, float] = {}
    replies: list[float] = []

    def on_imap(chunk: bytes) -> bytes:
        if b" EXISTS" in chunk:
            notices.setdefault(number, time.perf_counter())
        return chunk

    def on_smtp(chunk: bytes) -> bytes:
        if len(world.sent) > len(replies):
            replies.append(time.perf_counter())
        return chunk

    number = 0
    with (
        mailbox(tls="none") as world,
        Proxy(world.imap.port, delay, rewrite=on_imap) as imap,
        Proxy(world.smtp.port, delay, rewrite=on_smtp) as smtp,
    ):
        world.configure(IMAP_PORT=imap.port, SMTP_PORT=smtp.port)
        world.start("watch", "--quiet")
        while number < 15:
            time.sleep(1)
            number += 1
            world.ask(f"Task {number}")
            until(lambda number=number: len(replies) == number)
    took = statistics.median(reply - notices[n] for n, reply in enumerate(replies, 1)) * 1000
    yield Row("`watch`: IDLE notice to sent reply", f"{took:.0f} ms", "", "")


def follow_up(delay: float = 0) -> Iterator[Row]:
    """To a lingering pass. Dovecot itself holds each IDLE notice back for half a second."""
    took = []
    with mailbox(delay) as world:
        world.ask("Task 0")
        world.start("poll", "--linger", "--quiet")
        until(lambda: world.sent)
        for number in range(1, 8):
            time.sleep(number / 2)
            world.ask(f"Task {number}", reply_to=world.sent[-1])
            began = time.perf_counter()
            until(lambda number=number: len(world.sent) > number)
            took.append((time.perf_counter() - began) * 1000)
    ours = f"{statistics.median(took):.0f} ms, at most {max(took):.0f} ms"
    yield Row("Lingering: a follow-up's arrival to its sent reply", ours, "", "")


def memory(delay: float = 0) -> Iterator[Row]:
    with mailbox(delay) as world:
        watch, sizes = psutil.Process(world.start("watch", "--quiet").pid), []
        for hundred in range(1, 11):
            world.imap.load([world.mail(f"Task {hundred}.{n}") for n in range(100)], seen=False)
            until(lambda hundred=hundred: len(world.sent) == hundred * 100, 120)
            sizes.append(watch.memory_info().rss / 2**20)
    yield Row("`watch`: memory after 1,000 mails", f"{sizes[-1]:.1f} MB", f"After 200: {sizes[1]:.1f} MB", "")


def under_kills(delay: float = 0, requests: int = 1000) -> Iterator[Row]:
    chance, kills, peaks = random.Random(3), 0, []
    with mailbox(delay) as world:
        stand_in.install(world)
        for batch in range(0, requests, 50):
            world.imap.load([world.mail(f"(task {batch + n})") for n in range(50)], seen=False)
            peaks.append(0.0)
            while world.unseen():
                process = world.start("poll", "--quiet")
                time.sleep(chance.uniform(0.1, 1.2))
                if process.poll() is None:
                    peaks[-1] = max(peaks[-1], psutil.Process(process.pid).memory_info().rss / 2**20)
                    kills += 1
                process.kill()
                process.communicate()
        answers = {(mail["In-Reply-To"], mail["Message-ID"]) for mail in world.sent}
        fresh = [run.prompt.rpartition("(task")[2] for run in stand_in.runs(world) if not run.resumed]
        assert len({asked for asked, _ in answers}) == len(answers) == requests and len(fresh) == len(
            set(fresh)
        )
        twice = sum(b"interrupted twice" in mail.raw for mail in world.sent)
        yield Row(
            f"{requests:,} requests under {kills} random kills",
            f"Peak memory {max(peaks[:4]):.0f} MB early, {max(peaks[-4:]):.0f} MB late",
            "",
            f"All answered, none started twice; {len(world.sent) - requests} resent, "
            f"{twice} told of a second interruption",
        )
