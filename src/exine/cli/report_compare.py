"""`exine report compare`: the agreement of two readers or two sites."""

from typing import TYPE_CHECKING, Annotated

import typer

from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir
from exine.cli.printing import print_json, print_table
from exine.cli.report import Html, Scheme, save_html
from exine.cli.store_options import FirstDay, LastDay, SiteName, Taxa, open_store
from exine.runtime.counts.statuses import ComparisonStep

if TYPE_CHECKING:
    from exine.runtime.reports.comparison import TaxonComparison

Reader = Annotated[str | None, typer.Option(help="A reader's name, machine, or eye for anybody.")]
Air = Annotated[float | None, typer.Option(help="Examined, for imported values that state none.")]


def compare(
    site: SiteName,
    other_site: Annotated[
        str | None,
        typer.Option("--with", help="The other site. Without it, two readers of --site."),
    ] = None,
    reader: Reader = None,
    with_reader: Reader = None,
    step: Annotated[ComparisonStep | None, typer.Option(help="By default the day.")] = None,
    first_day: FirstDay = None,
    last_day: LastDay = None,
    taxa: Taxa = None,
    scheme: Scheme = None,
    air_m3_per_h: Air = None,
    with_air_m3_per_h: Air = None,
    html: Html = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Compare the machine with a reader, two readers, or two sites."""
    from exine.runtime.reports import comparison
    from exine.runtime.reports.pairing import Side
    from exine.runtime.store.counts.readers import EYE, MACHINE

    if other_site is None:
        reader = reader or (EYE if with_reader == MACHINE else MACHINE)
        with_reader = with_reader or EYE
    a, b = (
        Side(site, reader, air_m3_per_h),
        Side(other_site or site, with_reader, with_air_m3_per_h),
    )
    with open_store(data_dir) as store:
        report = comparison.compare(
            store,
            a,
            b,
            step,
            first_day=first_day,
            last_day=last_day,
            taxa=taxa or (),
            scheme=scheme,
        )
    save_html(report, html)
    if as_json:
        print_json(report.record())
        return
    print_table([_line(each) for each in report.taxa])
    if shifts := [{"taxon": it.taxon} | vars(at) for it in report.taxa for at in it.season_shifts]:
        print("\nThe season: days by which A is later than B")
        print_table(shifts)
    print(f"\n{report.methods}")


def _line(row: "TaxonComparison") -> dict[str, object]:
    it = row.agreement

    def text(style: str, *values: float | None) -> str:
        return "" if None in values else " to ".join(format(value, style) for value in values)

    return {
        "taxon": row.taxon,
        "pairs": it.pairs,
        "ratio": text(".2f", it.ratio),
        "slope": text(".2f", it.slope),
        "its limits": text(".2f", it.slope_low, it.slope_high),
        "r2": text(".2f", it.r2),
        "rank r": text(".2f", it.rank_correlation),
        "bias": text(".1f", it.bias),
        "limits of agreement": text(".1f", it.agreement_low, it.agreement_high),
        "counting explains": text(".0%", it.explained_by_counting),
        "same level": text(".0%", row.levels.same if row.levels else None),
    }
