import pytest

from exine.runtime.store.database import Store
from support.commands import InProcess
from support.tape_files import log_slide


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "data") as opened:
        yield opened


@pytest.fixture
def slide(store):
    return log_slide(store)


@pytest.fixture
def command(store):
    return InProcess(store.data_dir)
