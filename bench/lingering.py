"""How soon the installed job takes up a follow-up and a go, with no further tick."""

import os
import signal
import time
from collections.abc import Iterator

from rig import Row, mailbox

from claude_mail.demo.world import World
from support import schedulers, stand_in
from support.waiting import until

ROUNDS = 5


def follow_ups(delay: float = 0) -> Iterator[Row]:
    """From delivery to the agent's start, which includes the 0.5 s by which Dovecot delays its notice."""
    for scheduler in schedulers.BARE_PATH:
        with mailbox(delay, CLAUDE_PERMISSION_MODE="acceptEdits") as world:
            stand_in.install(world)
            world.ask("Hello")
            job = world.run("install", "--print", "--scheduler", scheduler).stdout
            tick = schedulers.start(scheduler, job, world.home)
            try:
                until(lambda: world.sent)
                follow_ups, gos = zip(*(_round(world, number) for number in range(ROUNDS)), strict=True)
            finally:
                os.killpg(tick.pid, signal.SIGTERM)
                tick.wait()
        yield Row(
            f"The job of {scheduler}: delivery to the agent's start, slowest of {ROUNDS}",
            f"Follow-up {max(follow_ups):.2f} s, go {max(gos):.2f} s",
            "",
            "Within 1 s" if max(*follow_ups, *gos) < 1 else "Over 1 s",
        )


def _round(world: World, number: int) -> tuple[float, float]:
    doomed = world.workspace / f"old-{number}.db"
    doomed.write_text("rows")
    stand_in.script(world, stand_in.call("Bash", command=f"rm {doomed.name}"), stand_in.say("May I?"))
    taken = _reply(world, "Now tidy up."), _reply(world, "go")
    assert not doomed.exists()
    return taken


def _reply(world: World, text: str) -> float:
    sent, raw = len(world.sent), world.mail(text, reply_to=world.sent[-1])
    time.sleep(0.5)  # the pass is back in IDLE, as it is when a person answers
    world.deliver(raw)
    delivered = time.time()
    until(lambda: len(world.sent) > sent)
    return stand_in.runs(world)[-1].started - delivered
