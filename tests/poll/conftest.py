import pytest

from claude_mail.demo.world import World
from support import dovecot, stand_in
from support.forked import forking
from support.proxy import Proxy


@pytest.fixture
def plain_world(tmp_path):
    """Without TLS, so that a proxy can cut at a command."""
    with World(tmp_path / "world", tls="none") as world:
        stand_in.install(world)
        world.configure(MAX_RUNS_PER_HOUR=1000)
        yield forking(world)


@pytest.fixture
def proxied(tmp_path):
    """Dovecot without TLS, behind `proxied.proxy`."""
    dovecot.require()
    with World(tmp_path / "world", dovecot.Dovecot, "none") as world, Proxy(world.imap.port) as world.proxy:
        stand_in.install(world)
        world.configure(IMAP_PORT=world.proxy.port)
        yield world
