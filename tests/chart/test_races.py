"""Two real schedulers want the same room, in 20 trials of each scene."""

import pytest

from hack.races import SCENES, Race, node_appears
from webhook.kube.pod import DEFAULT_SCHEDULER
from webhook.names import COMPANION


@pytest.fixture(scope="module", autouse=True)
def default_scheduler(plane):
    plane.start_scheduler()


@pytest.mark.parametrize("scene", SCENES.values(), ids=lambda scene: scene.__name__)
def test_no_node_is_overfilled_and_no_room_is_left_unused(install, scene):
    result = Race(install.plane, COMPANION, trials=20).play(scene)
    assert (result.overfilled, result.needless_victims) == (0, 0)


def test_without_the_guard_two_schedulers_overfill_nodes_and_one_does_not(install):
    with install.guard_unregistered():
        assert Race(install.plane, COMPANION, trials=10).play(node_appears).overfilled > 0
        assert Race(install.plane, DEFAULT_SCHEDULER, trials=5).play(node_appears).overfilled == 0
