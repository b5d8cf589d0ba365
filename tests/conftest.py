import gc
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

# Workers already fill the cores, and each library's idle threads would spin beside them.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
    os.environ.setdefault(variable, "1")

settings.register_profile("exine", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("exine")


def pytest_collection_finish():
    # Otherwise every full collection of garbage walks through all that the tests have imported.
    gc.freeze()


@pytest.fixture(scope="session")
def real_data():
    """The folder of real pictures, count tables and controller transcripts."""
    beside_checkout = Path(__file__).parents[2] / "shared/data"
    folder = Path(os.environ.get("EXINE_TEST_DATA", beside_checkout))
    if not folder.is_dir():
        pytest.skip("needs the real data: set EXINE_TEST_DATA to its folder")
    return folder


class Command:
    """The installed `exine` command, in its own process, with a data folder of its own."""

    def __init__(self, data_dir):
        self.data_dir = data_dir
        self.program = str(Path(sys.executable).with_name("exine"))
        self.environment = {**os.environ, "EXINE_DATA_DIR": str(data_dir)}

    def run(self, *arguments):
        command = [self.program, *map(str, arguments)]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True)

    def __call__(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def refusal(self, *arguments):
        """The message with which the command fails."""
        done = self.run(*arguments)
        assert done.returncode != 0, done.stdout
        assert "Traceback" not in done.stderr, done.stderr
        return done.stderr


@pytest.fixture
def exine(tmp_path):
    return Command(tmp_path / "data")


@pytest.fixture
def site_store(tmp_path):
    """A store in the `exine` fixture's data folder, with one site in UTC."""
    from support.site_store import SiteStore

    with SiteStore(tmp_path / "data") as store:
        yield store
