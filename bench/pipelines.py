"""What a signed pipeline adds to the time of answering a mail, and how it grows."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from rig import INSTALLED, Cost, Row, World, mailbox, run, side_by_side

from support.gpg import Keyring

ROUNDS = 21
COMMANDS = {"upper": "[tr, a-z, A-Z]", "order": "[sort]", "count": "[wc, -l]"}
THREE = "/run upper | order | count"


@contextmanager
def signed(delay: float) -> Iterator[tuple[World, dict[str, str]]]:
    with Keyring() as ring, mailbox(delay, OWNER_PGP_KEY=ring.new_key("owner@example.org")) as world:
        env = world.environ() | {"GNUPGHOME": str(ring.home)}
        folder = world.env_file.parent / "commands"
        folder.mkdir()
        for name, argv in COMMANDS.items():
            (folder / f"{name}.yaml").write_text(f"run: {argv}\n")
        run([INSTALLED, "commands", "sign", *COMMANDS], env)
        yield world, env


def answering(world: World, env: dict[str, str], body: str, answer: str) -> Cost:
    before = len(world.sent)
    world.ask(f"{body}\nMail {before}")
    cost = run([INSTALLED, "poll"], env)
    [reply] = world.sent[before:]
    assert reply.get_body(("plain",)).get_content().splitlines()[0] == answer
    return cost


def three_programs(delay: float = 0) -> Iterator[Row]:
    """The baseline has no commands folder, and an agent that answers at once."""
    with signed(delay) as (world, env), mailbox(delay) as bare:
        contenders = {
            "empty": partial(run, [INSTALLED, "poll"], bare.environ()),
            "plain": partial(answering, bare, bare.environ(), "Hello", "All done."),
            "piped": partial(answering, world, env, f"{THREE}\nHello", "2"),
            "offered": partial(answering, world, env, "Hello", "All done."),
        }
        costs = side_by_side(contenders, ROUNDS)
    empty, plain = costs["empty"].ms, costs["plain"].ms
    works = {"piped": "One mail, three-program pipeline", "offered": "One mail, three commands on offer"}
    for name, work in works.items():
        added = costs[name].ms - plain
        yield Row(
            work,
            f"{costs[name].ms:.0f} ms",
            f"No commands: {plain:.0f} ms; empty pass: {empty:.0f} ms",
            f"adds {added:.0f} ms, {added / empty:.2f} of an empty pass",
        )


def growth(delay: float = 0) -> Iterator[Row]:
    with signed(delay) as (world, env):
        bodies = {
            "small": (THREE + "\nsome words" * 2_500, "2501"),
            "large": (THREE + "\nsome words" * 25_000, "25001"),
            "long": ("/run " + "upper | order | " * 14 + "order | count", "1"),
        }
        contenders = {name: partial(answering, world, env, *mail) for name, mail in bodies.items()}
        small, large, long = side_by_side(contenders, 7).values()
    for work, cost in {"Three programs on 275 KB": large, "Thirty programs on one line": long}.items():
        yield Row(
            work, f"{cost.ms:.0f} ms", f"Three on 27 KB: {small.ms:.0f} ms", f"{cost.ms / small.ms:.1f}x"
        )
