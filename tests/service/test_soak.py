"""A little of what benchmarks/soak.py does in full."""

from support.network import Hub
from support.soak import Killings, season


def test_kills_while_scanning_reviewing_and_syncing(tmp_path):
    with Hub(tmp_path / "server") as hub:
        killings = Killings(tmp_path, hub, seed=0, hours=0.5)
        for kill in (killings.kill_scanning, killings.kill_reviewing, killings.kill_syncing):
            kill()
        totals = killings.check()
    assert len(totals) == 2
    assert all(counted == planted for counted, planted in totals)


def test_faults_leave_no_thread_or_file_behind(tmp_path):
    (_, first, before), (_, second, after) = season(tmp_path, weeks=2, seed=0, days=1)
    assert all(counted == planted for counted, planted in first + second)
    assert after[1] <= before[1]
    assert after[2] <= before[2] + 2  # The store may have opened a second connection.
