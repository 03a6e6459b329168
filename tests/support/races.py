"""A correction raced against a run's end and against kills, with real passes and the real claude."""

import json
import random
import re
import threading
import time
from contextlib import suppress

import psutil

from support import talk
from support.mock_api import tool
from support.waiting import until

KILLS = ("", "pass", "both")  # nothing; the pass, which leaves claude an orphan; the pass and claude


class Model:
    """Once released, it makes some calls, and then names each order that is in its conversation."""

    def __init__(self, calls):
        self.started, self.released = threading.Event(), threading.Event()
        self.calls, self.last = calls, {}

    def __call__(self, request):
        self.last = request
        self.started.set()
        self.released.wait(60)
        time.sleep(0.03)
        self.calls -= 1
        if self.calls >= 0:
            return tool("Glob", pattern="*")
        return "Served " + " ".join(sorted(set(re.findall(r"order-\w+", json.dumps(request["messages"])))))

    def deliveries(self, order):
        """How often it was given as new. After an interruption a request is shown again, and said to be."""
        contents = [message["content"] for message in self.last["messages"] if message["role"] != "assistant"]
        blocks = [str(block) for each in contents for block in ([each] if isinstance(each, str) else each)]
        new = sum(block.count(order) for block in blocks if "was interrupted" not in block)
        return new or int(any(order in block for block in blocks))


def race(world, api, number):
    """What became of the correction: "steered" or "own turn" if all is well, else "lost" or "doubled"."""
    dice, kill = random.Random(number), KILLS[number % len(KILLS)]
    model = Model(dice.choice((0, 0, 1, 3)))
    first, second, before = f"order-{number}a", f"order-{number}b", len(world.sent)
    api.script(*[model] * 100)
    mail = world.ask(first, subject=f"[ok:{world.phrase}] Race {number}")
    correction = world.mail(second, reply_to=mail)
    running = world.start("watch")
    assert model.started.wait(60)
    # Mostly from the moment at which the pass offers it, so that the race is close on any machine.
    offers = "SELECT count(*) FROM events WHERE kind = 'joined'"
    offered = talk.sql(world, offers)
    if number % 4 == 0:
        threading.Timer(dice.uniform(0, 0.15), model.released.set).start()
    world.deliver(correction)
    if number % 4:
        until(lambda: talk.sql(world, offers) != offered)
        time.sleep(dice.uniform(0, 0.1))
        model.released.set()
    if kill:
        time.sleep(dice.uniform(0, 0.2))
        children = psutil.Process(running.pid).children(recursive=True) if kill == "both" else []
        running.kill()
        for child in children:
            with suppress(psutil.Error):
                child.kill()
    else:
        until(lambda: not world.unseen())
        running.terminate()
    running.communicate(timeout=60)
    talk.poll(world)
    answers = {each["Message-ID"]: talk.text(each) for each in world.sent[before:]}
    served = [text for text in answers.values() if "Served" in text]
    counts = [model.deliveries(first), model.deliveries(second)]
    if 0 in counts or world.unseen() or not any(first in text and second in text for text in served):
        return "lost"
    if counts != [1, 1] or len(served) + sum("later mail" in text for text in served) > 2:
        return "doubled"
    return "steered" if len(served) == 1 else "own turn"
