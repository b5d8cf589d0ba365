"""`exine count`: count pollen in picture files."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from exine.cli.options import AsJson, DeviceChoice, FileScale, Insist, ModelDir
from exine.cli.printing import print_table

if TYPE_CHECKING:
    from exine.runtime.pollen.batch import CountedField

_ANY_UM_PER_PX = 0.25
"""A counter is made with a scale, but counts each file at its own."""

StackMethod = Literal["fused", "every-plane"]


def count(
    paths: Annotated[
        list[Path], typer.Argument(help="Pictures, stacks, videos, slides or folders.")
    ],
    um_per_px: FileScale = None,
    insist: Insist = False,
    stack: Annotated[
        bool, typer.Option("--stack", help="Take each folder as the planes of one field.")
    ] = False,
    model: ModelDir = None,
    method: Annotated[StackMethod, typer.Option(help="How a stack is analysed.")] = "fused",
    nested_nms: Annotated[
        bool, typer.Option("--nested-nms", help="Take a box inside another for the same grain.")
    ] = False,
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save each field there with its boxes.")
    ] = None,
    threads: Annotated[int, typer.Option(min=1, max=256, help="Threads for the model.")] = 1,
    device: DeviceChoice = "auto",
    as_json: AsJson = False,
) -> None:
    """Count the pollen in pictures and focus stacks."""
    from exine.cli.main import error_text
    from exine.runtime.pollen.batch import Failure, GivenScale, count_sources, field_sources
    from exine.runtime.pollen.counter import GrainCounter

    counter = GrainCounter(
        _ANY_UM_PER_PX if um_per_px is None else um_per_px,
        threads=threads,
        device=device,
        model=model,
        method=method,
        nested_nms=nested_nms,
    )
    sources = field_sources(paths, folder_is_stack=stack)
    results = count_sources(counter, sources, draw, GivenScale(um_per_px, insist))
    errors: list[dict[str, str]] = []

    def counted() -> Iterator["CountedField"]:
        hidden = len(sources) < 2 or not sys.stderr.isatty() or (as_json and sys.stdout.isatty())
        with typer.progressbar(results, len(sources), file=sys.stderr, hidden=hidden) as progress:
            for result in progress:
                if isinstance(result, Failure):
                    errors.append({"source": str(result.source), "error": error_text(result.error)})
                else:
                    yield result

    if as_json:
        _print_json(counted(), errors)
    else:
        _print_table(counted(), errors)
    for error in errors:
        print(f"Error: {error['error']}", file=sys.stderr)
    if errors:
        raise typer.Exit(1)


def _print_json(fields: Iterable["CountedField"], errors: list[dict[str, str]]) -> None:
    """Prints the JSON field by field, so that memory does not grow with the batch."""
    print('{"fields": [', end="")
    for index, field in enumerate(fields):
        print("," if index else "", json.dumps(field.record()), sep="\n", end="")
    print(f'\n], "errors": {json.dumps(errors)}}}')


def _print_table(fields: Iterable["CountedField"], errors: list[dict[str, str]]) -> None:
    lines: list[dict[str, object]] = []
    total: Counter[str] = Counter()
    crowded = 0
    for field in fields:
        found = field.found
        taxa = Counter(grain.taxon for grain in found.grains)
        total += taxa
        crowded += found.is_crowded
        share = f"{found.read_share:.0%}, the rest {found.fault}"
        lines.append(
            {
                "source": typer.format_filename(field.source),
                "planes": field.planes,
                "grains": _grains_text(len(found.grains), found.is_crowded),
                "at edge": sum(grain.at_edge for grain in found.grains),
                "readable": share if found.fault else "all",
                "taxa": _taxa_text(taxa),
            }
        )
    if len(lines) > 1:
        name = "total, without the errors below" if errors else "total"
        grains = _grains_text(total.total(), crowded > 0)
        lines.append({"source": name, "grains": grains, "taxa": _taxa_text(total)})
    if lines:
        print_table(lines)
    if crowded:
        print(f"In {crowded} field(s) things lie too thickly to separate, and may hide grains.")


def _grains_text(count: int, is_lower_bound: bool) -> int | str:
    if not is_lower_bound:
        return count
    return f"at least {count}" if count else "unknown"


def _taxa_text(taxa: Counter[str]) -> str:
    return ", ".join(f"{taxon} {number}" for taxon, number in taxa.most_common())
