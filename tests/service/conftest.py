import pytest

from support.schedulers import Machine


@pytest.fixture
def machine(world):
    return Machine(world)
