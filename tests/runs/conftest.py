import pytest

from support.holding import BOB


@pytest.fixture
def ran(world):
    """What the approved commands have written."""
    world.configure(CLAUDE_PERMISSION_MODE="acceptEdits", ALLOWED_SENDERS=f"{world.owner} {BOB}")
    log = world.workspace / "ran"
    return lambda: log.read_text().split() if log.exists() else []
