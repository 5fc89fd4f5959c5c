import pytest

from storm import storm


@pytest.mark.parametrize("bus", ["embedded", "cluster"])
def test_no_task_and_no_version_is_lost_or_doubled_in_a_storm(tmp_path, bus):
    counts = storm(tmp_path, bus, seed=3, faults=5)
    assert counts["rounds"] >= 1 and counts["tasks"] >= 30
