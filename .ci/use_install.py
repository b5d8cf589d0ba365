"""Uses the exine of this interpreter: its files, its modules, the demo and the web page.

Its one argument is the source from which that was installed.
"""

import importlib
import importlib.metadata
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin

import requests

import exine

PACKAGE = Path(exine.__file__).parent
PROGRAM = Path(sys.executable).with_name("exine")
ONLY_IN_EXTRAS = re.compile("torch|timm|shapely|psycopg|pymmcore", re.IGNORECASE)
DEADLINE_S = 300
PAGES = "/", "/drums", "/holder", "/review", "/reports", "/teach"


def files_in(folder):
    return {
        Path(parent, name).relative_to(folder)
        for parent, _, names in os.walk(folder, followlinks=True)
        for name in names
        if not name.endswith(".pyc")
    }


def check_contents(source):
    assert PACKAGE.is_relative_to(sys.prefix), f"{PACKAGE} is not the installed exine"
    differing = files_in(source / "src/exine") ^ files_in(PACKAGE)
    assert not differing, f"Only in the source, or only installed: {sorted(map(str, differing))}"
    extras = [x.name for x in importlib.metadata.distributions() if ONLY_IN_EXTRAS.search(x.name)]
    assert not extras, f"Installed without an extra: {extras}"


def check_modules():
    """All compile on this Python, and all that a station or a server needs can be imported."""
    for path in sorted(path for path in files_in(PACKAGE) if path.suffix == ".py"):
        compile((PACKAGE / path).read_bytes(), path, "exec")
        # Two folders need an extra, and Alembic's env.py runs only within a migration.
        if not {"export", "glomeruli", "env.py"} & set(path.parts):
            name = ".".join(("exine", *path.with_suffix("").parts))
            importlib.import_module(name.removesuffix(".__init__"))


def check_demo():
    options = "--sweeps 1 --data-dir data --plot demo.png --json"
    command = [PROGRAM, "demo", *options.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    hours = json.loads(done.stdout)["hours"]
    planted, counted = (sum(hour[key] for hour in hours) for key in ("planted", "counted"))
    assert planted > 100
    assert abs(counted - planted) <= 0.05 * planted, (planted, counted)
    assert Path("demo.png").stat().st_size
    return f"the demo counted {counted} of {planted}"


def fetched(url):
    response = requests.get(url, timeout=30)
    assert response.status_code == 200, f"{url}: {response.status_code}"
    return response


def check_served(url):
    pages = {page: fetched(url + page).text for page in PAGES}
    assert "demo-0" in pages["/drums"]
    linked = re.findall(r'(?:src|href)="(/(?:static|kit|grain)/[^"]+)"', "".join(pages.values()))
    assert linked
    for link in sorted(set(linked))[-40:]:
        fetched(urljoin(url, link))
    folders = {"web/pages": "static", "printouts": "static", "web/kit": "kit"}
    files = [(to, x) for at, to in folders.items() for x in PACKAGE.glob(f"runtime/{at}/static/*")]
    for mount, file in files:
        assert fetched(f"{url}/{mount}/{file.name}").content == file.read_bytes(), file
    return f"{len(pages)} pages and {len(files)} static files were served"


def check_web():
    command = [PROGRAM, "web", "--data-dir", "data", "--config", "none.toml", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr:
                if listening := re.search(r"Listening on (\S+)", line):
                    return check_served(listening[1])
                print(line, end="", file=sys.stderr)
            raise AssertionError("exine web ended before it listened")
        finally:
            server.kill()


if __name__ == "__main__":
    # As an exception, so that the demo or the server is killed on the way out.
    signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"Not done within {DEADLINE_S} s."))
    signal.alarm(DEADLINE_S)
    check_contents(Path(sys.argv[1]))
    check_modules()
    numpy = importlib.metadata.version("numpy")
    install = f"{Path(sys.prefix).name}, Python {sys.version.split()[0]}, numpy {numpy}"
    print(f"From {install}: {check_demo()}; {check_web()}.")
