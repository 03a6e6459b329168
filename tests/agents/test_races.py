from support.mock_api import MockApi
from support.races import race


def test_a_correction_that_races_with_the_end_or_a_kill_is_served_once(world, real_claude):
    with MockApi() as api:
        api.attach(world, real_claude)
        assert {race(world, api, number) for number in (1, 2, 3)} <= {"steered", "own turn"}
