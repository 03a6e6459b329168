"""With the real claude and a mock model: corrections raced against a run's end and against kills."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from own_claude import real_claude
from rig import Row, World

from support.mock_api import MockApi
from support.races import race

RACES = 100


def races(delay: float = 0) -> Iterator[Row]:
    """In a third the pass is killed, and in another third claude too."""
    with TemporaryDirectory() as folder, World(Path(folder)) as world, MockApi() as api:
        world.configure(MAX_RUNS_PER_HOUR=100_000)
        api.attach(world, real_claude())
        ends = Counter(race(world, api, number) for number in range(RACES))
    served = f"{ends['steered']} steered, {ends['own turn']} had their own turn"
    yield Row(f"{RACES} corrections in races", served, "", f"{ends['lost']} lost, {ends['doubled']} doubled")
