"""`exine report`: concentrations and the reports made from them."""

import sys
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from exine.cli.options import DEFAULT_DATA_DIR, AsJson, DataDir
from exine.cli.printing import print_json, print_table
from exine.cli.store_options import FirstDay, LastDay, SiteName, Taxa, day_option, open_store
from exine.core.errors import InputError
from exine.runtime.counts.statuses import TOTAL, Step

if TYPE_CHECKING:
    from exine.runtime.printouts.html import Report

app = typer.Typer(help="Figures derived from the store.", no_args_is_help=True)

Html = Annotated[Path | None, typer.Option(help="Also save it as a page to read or print.")]
Taxon = Annotated[str, typer.Option(help="A taxon, or total.")]
Scheme = Annotated[str | None, typer.Option(help="Of levels: nab, meteoswiss, rea or your own.")]


def save_html(report: "Report", html: Path | None) -> None:
    if html is not None:
        from exine.runtime.printouts.html import document

        html.write_text(document(report), encoding="utf-8")


def _show(record: Any, lines: list[dict[str, Any]], note: str, as_json: bool) -> None:
    if as_json:
        print_json(record)
    else:
        print_table([{key: _cell(value) for key, value in line.items()} for line in lines])
        print(f"\n{note}".rstrip())


def _cell(value: Any) -> Any:
    return f"{round(value, 1 if value >= 1 else 3):.10g}" if isinstance(value, float) else value


@app.command()
def curve(
    site: SiteName,
    html: Annotated[Path, typer.Option(help="The page to write.")],
    step: Annotated[Step, typer.Option(help="The length of an interval.")] = Step.DAY,
    first_day: FirstDay = None,
    last_day: LastDay = None,
    taxa: Taxa = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
) -> None:
    """Draw concentrations with their limits and gaps."""
    from exine.runtime.reports.curves import load_curves

    with open_store(data_dir) as store:
        curves = load_curves(
            store, site, step, first_day=first_day, last_day=last_day, taxa=taxa or ()
        )
    save_html(curves if taxa else curves.with_values(), html)
    print(f"Wrote {html}.")


@app.command()
def rhythm(
    site: SiteName,
    taxon: Taxon = TOTAL,
    step: Annotated[Step | None, typer.Option(help="By default the finest there is.")] = None,
    first_day: FirstDay = None,
    last_day: LastDay = None,
    least: Annotated[float, typer.Option(help="Only days with at least this mean.")] = 10,
    html: Html = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Report how pollen is spread over the day, by default in the last year."""
    from exine.runtime.reports.rhythm import daily_rhythm

    with open_store(data_dir) as store:
        report = daily_rhythm(
            store,
            site,
            taxon,
            first_day=first_day,
            last_day=last_day,
            step=step,
            least_daily_mean=least,
        )
    save_html(report, html)
    note = f"{report.days_used} complete days of {report.taxon}. {report.provenance}"
    _show(report, [vars(slot) for slot in report.slots], note, as_json)


@app.command()
def calendar(
    site: SiteName,
    first_day: FirstDay = None,
    last_day: LastDay = None,
    taxa: Taxa = None,
    html: Html = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Report each taxon's mean in the thirds of each month, over the years."""
    from exine.runtime.reports.pollen_calendar import THIRDS, pollen_calendar

    with open_store(data_dir) as store:
        report = pollen_calendar(
            store, site, first_day=first_day, last_day=last_day, taxa=taxa or ()
        )
    save_html(report, html)
    lines = [
        {"from ": f"{date(2000, 1 + third // 3, 1 + third % 3 * 10):%d %b}"}
        | {row.taxon: row.means[third] for row in report.taxa}
        for third in range(THIRDS)
    ]
    _show(report, lines, report.provenance, as_json)


@app.command()
def levels(
    site: SiteName,
    first_day: FirstDay = None,
    last_day: LastDay = None,
    taxa: Taxa = None,
    scheme: Scheme = None,
    html: Html = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Report daily means with their levels."""
    from exine.runtime.reports.level_table import level_table

    with open_store(data_dir) as store:
        report = level_table(
            store, site, first_day=first_day, last_day=last_day, taxa=taxa or (), scheme=scheme
        )
    save_html(report, html)
    records = report.records()
    lines = [
        {key: value for key, value in it.items() if key not in ("printed", "is_lower_bound")}
        | {"grains_per_m3": None if it["grains_per_m3"] is None else it["printed"]}
        for it in records
    ]
    _show(records, lines, report.provenance, as_json)


@app.command()
def schemes(data_dir: DataDir = DEFAULT_DATA_DIR) -> None:
    """Put the schemes of levels in the data folder, to be edited."""
    from exine.runtime.reports.levels import editable_schemes

    with open_store(data_dir) as store:
        print(editable_schemes(store.data_dir))


@app.command()
def bulletin(
    site: SiteName,
    first_day: Annotated[
        date | None, day_option("--from", "By default the last week that it may show.")
    ] = None,
    scheme: Scheme = None,
    with_automatic: Annotated[
        bool, typer.Option("--with-automatic", help="Also show values that nobody has checked.")
    ] = False,
    taxa: Taxa = None,
    issuer: Annotated[str, typer.Option(help="Who hands it out.")] = "",
    comment: Annotated[str, typer.Option(help="A line for its readers.")] = "",
    language: Annotated[str, typer.Option(help="Of common names: en, de, fr, es or it.")] = "en",
    html: Html = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Report a week's audited and reviewed daily means, with their levels."""
    from exine.runtime.reports import bulletin as bulletins

    with open_store(data_dir) as store:
        report = bulletins.bulletin(
            store,
            site,
            first_day,
            scheme=scheme,
            with_automatic=with_automatic,
            taxa=taxa or (),
            issuer=issuer,
            comment=comment,
            language=language,
        )
    save_html(report, html)
    lines = [
        {"taxon": week.taxon, "name": week.common_name}
        | {
            f"{it.day:%a %d %b}": it.gap_in_words
            if it.grains_per_m3 is None
            else f"{it.printed} {it.level or ''}"
            for it in week.days
        }
        for week in report.taxa
    ]
    units = " or ".join(sorted({week.unit for week in report.taxa})) or "grains/m3"
    notes = [f"Daily means in {units}. Levels: {report.scheme}. {report.provenance}"]
    if report.none_found:
        notes.append(f"None found: {', '.join(report.none_found)}.")
    if report.not_measured:
        notes.append(f"Not measured: {', '.join(report.not_measured)}.")
    if report.withheld_days:
        notes.append("Automatic values are left out. Audit their drum, or add --with-automatic.")
    if lines or as_json:
        _show(report, lines, "\n".join(notes), as_json)
    else:  # In place of the table, "None." would read as no pollen.
        print("\n".join(reversed(notes)))


@app.command()
def season(
    site: SiteName,
    taxon: Taxon,
    year: Annotated[int, typer.Option(help="The year in which its twelve months begin.")],
    percent: Annotated[float, typer.Option(help="The main season's share of the year.")] = 95,
    first_month: Annotated[int, typer.Option(help="6 for a year from June to May.")] = 1,
    threshold: Annotated[float | None, typer.Option(help="Of a clinical season's days.")] = None,
    least_sum: Annotated[float | None, typer.Option("--sum", help="Of five such days.")] = None,
    with_year: Annotated[int | None, typer.Option(help="Another year to draw with it.")] = None,
    html: Html = None,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Report a season's dates, peak, integral and completeness, beside past years'."""
    from exine.runtime.counts.season import ClinicalRule
    from exine.runtime.reports.season import season_report

    if (threshold is None) != (least_sum is None):
        raise InputError("A clinical rule needs both --threshold and --sum.")
    rule = None if threshold is None or least_sum is None else ClinicalRule(threshold, least_sum)
    with open_store(data_dir) as store:
        report = season_report(
            store,
            site,
            taxon,
            year,
            percent=percent,
            first_month=first_month,
            clinical_rule=rule,
            other_year=with_year,
        )
    save_html(report, html)
    years = [vars(each) for each in (report.season, *report.past_years)]
    lines = [
        {"": key}
        | {str(it["year"]): "unknown" if key in it["unknown"] else it[key] for it in years}
        for key in years[0]
        if key not in ("year", "unknown")
    ]
    _show(report.record(), lines, report.methods, as_json)


@app.command()
def counts(
    site: SiteName,
    step: Annotated[Step, typer.Option(help="The length of an interval.")] = Step.HOUR,
    first_day: FirstDay = None,
    last_day: LastDay = None,
    taxa: Taxa = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV and nothing else.")] = False,
    data_dir: DataDir = DEFAULT_DATA_DIR,
    as_json: AsJson = False,
) -> None:
    """Report concentrations, with counts, volumes, limits and flags."""
    from exine.runtime.reports import export
    from exine.runtime.reports.counts import stream_intervals
    from exine.runtime.store.sites import get_site

    if as_csv and as_json:
        raise InputError("Choose one of --csv and --json.")
    with open_store(data_dir) as store:
        place = get_site(store, site)
        rows = stream_intervals(
            store,
            site,
            step,
            first_day=first_day,
            last_day=last_day,
            taxa=taxa or (),
            most_rows=None if as_csv or as_json else export.MAX_TABLE_ROWS,
        )
    if as_csv:
        export.write_csv(rows, place.name, sys.stdout)
    elif as_json:
        heading = {"site": place.name, "timezone": place.timezone, "step": step.value}
        sys.stdout.buffer.writelines(export.json_parts(rows, heading))
    else:
        print_table(export.table_lines(list(rows)))
