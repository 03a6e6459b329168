import pytest

from claude_mail.workers import sandbox
from support.mock_api import MockApi
from support.rig import Rig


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
