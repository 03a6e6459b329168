import pytest

from support.gatekeeper import Keeper


@pytest.fixture
def keeper(tmp_path):
    return Keeper(tmp_path)
