"""Runs the speed benchmarks, and writes their table into results.md beside this file."""

import argparse
import importlib
import os
import platform
import re
import sys
import tempfile
import traceback
from importlib.metadata import version
from pathlib import Path

from measuring import Bench, Row, in_new_process

HERE = Path(__file__).parent
NAMES = sorted(path.stem.removesuffix("_speed") for path in HERE.glob("*_speed.py"))
TABLE_HEADING = "## Results\n"


def hardware() -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{named[1] if named else platform.machine()}, cores: {len(os.sched_getaffinity(0))}; "
        f"Python {platform.python_version()}, ONNX Runtime {version('onnxruntime')}"
    )


def measure(name: str, data: Path, cache: Path) -> tuple[list[str], str]:
    """The lines of a benchmark in the table, and its method."""
    module, lines = importlib.import_module(f"{name}_speed"), []
    with tempfile.TemporaryDirectory() as scratch:
        for row in module.rows(Bench(data, cache, Path(scratch))):
            lines.append(f"| [{name}](#{name}) | {' | '.join(row)} |\n")
            print(lines[-1], end="", flush=True)
    return lines, f"### {name}\n\n{module.__doc__.strip()}\n\nMachine: {hardware()}.\n"


def rewrite(page: Path, name: str, lines: list[str], method: str) -> None:
    """Replaces one benchmark's rows and method, and leaves the others' as they stand."""
    introduction, _, results = page.read_text().partition(TABLE_HEADING)
    table, *old_methods = re.split(r"\n(?=### )", results)
    rows = [row for row in table.splitlines(keepends=True) if row.startswith("| [")]
    rows = [row for row in rows if not row.startswith(f"| [{name}]")] + lines
    methods = {each.split()[1]: each for each in [*old_methods, method]}
    headings = " | ".join(field.capitalize() for field in Row._fields)
    page.write_text(
        f"{introduction}{TABLE_HEADING}\n| Benchmark | {headings} |\n|---|---|---|---|\n"
        + "".join(sorted(rows, key=lambda row: row.split()[1]))
        + "\n## Methods\n\n"
        + "\n".join(methods[each] for each in sorted(methods))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real pictures")
    parser.add_argument("names", nargs="*", help=f"only these, of: {', '.join(NAMES)}")
    parser.add_argument("--without", action="append", default=[], choices=NAMES)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/exine-benchmarks")
    parser.add_argument("--page", type=Path, default=HERE / "results.md")
    chosen = parser.parse_intermixed_args()
    if unknown := set(chosen.names) - set(NAMES):
        parser.error(f"no benchmark is called {', '.join(unknown)}; there are {', '.join(NAMES)}")
    chosen.cache.mkdir(parents=True, exist_ok=True)
    chosen.page.touch()
    failed = []
    for name in (name for name in chosen.names or NAMES if name not in chosen.without):
        try:
            rewrite(chosen.page, name, *in_new_process(measure, name, chosen.data, chosen.cache))
        except Exception:
            traceback.print_exc()
            failed.append(name)
    if failed:
        sys.exit(f"These failed, and keep their old rows: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
