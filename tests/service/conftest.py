from contextlib import closing

import pytest

from support.service import Listener, Microscope, Station


@pytest.fixture
def hours():
    return 0.5


@pytest.fixture
def station(tmp_path, hours):
    return Station(tmp_path, hours=hours)


@pytest.fixture
def microscope(station):
    made = Microscope(station)
    with closing(made.virtual):
        yield made


@pytest.fixture
def listener(station):
    with Listener() as listening:
        listening.listen_to(station)
        yield listening
