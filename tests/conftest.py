"""Fixtures that every area shares. Nothing here touches the real HOME, settings or network."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from claude_mail.demo.world import World
from claude_mail.policy import sandbox
from support import dovecot, stand_in
from support.forked import forking
from support.mock_api import MockApi
from support.rig import Rig

ROOT = Path(__file__).parent.parent
TOOLS = ROOT / ".tools" / "node_modules"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture
def world(tmp_path):
    with World(tmp_path / "world") as world:
        stand_in.install(world)
        yield forking(world)


@pytest.fixture
def dovecot_world(tmp_path):
    dovecot.require()
    with World(tmp_path / "dovecot-world", dovecot.Dovecot) as world:
        stand_in.install(world)
        yield forking(world)


@pytest.fixture(scope="session")
def real_claude():
    """The pinned CLI, never one from PATH. Run it only against the mock API."""
    return _tool("claude", "@anthropic-ai/claude-code-*/claude")


@pytest.fixture(scope="session")
def real_codex():
    if not shutil.which("node"):
        pytest.skip("codex needs node")
    return _tool("codex", ".bin/codex")


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "samples").is_dir():
        pytest.skip("the optional samples in ../shared are not here")
    return folder


def _tool(name, pattern):
    found = sorted(TOOLS.glob(pattern), key=lambda path: "musl" in path.parent.name)
    return found[0] if found else pytest.skip(f"the real {name} is not installed: .ci/run puts it in .tools")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    return (os.cpu_count() or 1) + 1  # much of a test is waiting for a server or a child


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _no_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _no_skip((yield))


def _no_skip(report):
    """CI installs every tool, so there a skip means that a test has silently stopped running."""
    if os.environ.get("FAIL_ON_SKIP") and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if "shared" not in reason:
            report.outcome, report.longrepr = "failed", f"FAIL_ON_SKIP is set. {reason}"
    return report


@pytest.fixture
def rig(tmp_path, monkeypatch):
    return Rig(tmp_path, monkeypatch)


@pytest.fixture
def api(rig, real_claude):
    """The rig then runs the real claude against this."""
    with MockApi() as api:
        rig.configure(**api.settings(real_claude))
        yield api


@pytest.fixture
def sandboxed(rig):
    if problem := sandbox.trial(rig.settings()):
        pytest.skip(f"there is no sandbox here: {problem}")
