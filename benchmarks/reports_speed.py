"""The installed command works on a store of ten years: 3,654 slides, 2.0 million grains of 20 taxa,
and 3.4 million rejects. The newest year is dirty, with 47,000 rejects a week, and audited. The
command's start is included. A cold cache is one that no report or page has filled since an upgrade.
"""

from datetime import datetime, timedelta, timezone
from functools import partial

import numpy as np

from filled_store import SITE, TAXA, add_check_counts, empty_the_cache, fill
from measuring import growth_row, run_exine, time_row

FIRST_YEAR, LAST_YEAR = 2016, 2025


def write_table(path, years, step, taxa):
    first, count = datetime(FIRST_YEAR, 1, 1, tzinfo=timezone.utc), timedelta(365 * years) // step
    values = np.random.default_rng(0).gamma(0.3, 100, (count, len(taxa))).round(1).tolist()
    lines = (f"{first + n * step},{','.join(map(str, row))}" for n, row in enumerate(values))
    path.write_text("\n".join([f"date,{','.join(taxa)}", *lines]))


def ten_beside_one(work, cost_of_years):
    one = cost_of_years(1)
    return growth_row(work, cost_of_years(10), "One year", one)


def rows(bench):
    folder, out = bench.scratch / "data", bench.scratch / "out"
    fill(folder)

    def on_years(line, years, **options):
        period = "--from", f"{LAST_YEAR + 1 - years}-01-01", "--to", f"{LAST_YEAR}-12-31"
        return run_exine(*line.split(), *period, "--site", SITE, "--data-dir", folder, **options)

    def cold_calendar(years):
        empty_the_cache(folder)
        return on_years("report calendar --json", years)

    def imported(step, taxa, years):
        write_table(out, years, step, taxa)
        site = "--site", f"{years} years of {len(taxa)}", "--timezone", "UTC"
        return run_exine("import", out, *site, "--data-dir", folder)

    yield ten_beside_one("Ten years' calendar, cold cache", cold_calendar)
    for work, line in {
        "Ten years' calendar again": "report calendar --json",
        "Ten years by the hour, 1.9 million rows of JSON": "report counts --json",
        "Export ten years of days as CSV": "export",
        "Export ten years of days as xlsx": f"export --format xlsx --out {out}",
    }.items():
        yield ten_beside_one(work, partial(on_years, line))
    refusal = on_years(f"export --format xlsx --step 1h --out {out}", 10, exit_code=1)
    yield time_row("Refuse ten years of hours as xlsx", refusal.seconds)
    for name, step_h, taxa in (("days", 24, TAXA), ("hours", 1, TAXA[:7])):
        cost = partial(imported, timedelta(hours=step_h), taxa)
        yield ten_beside_one(f"Import ten years of {name}, {len(taxa)} taxa", cost)
    season = "report", "season", "--taxon", TAXA[1], "--year", LAST_YEAR, "--site", SITE
    yield time_row(
        "A season, with nine before it", run_exine(*season, "--data-dir", folder).seconds
    )
    add_check_counts(folder)
    on_years("report compare --json", 10)
    comparing = on_years(f"report compare --html {out}", 10)
    yield time_row("Compare ten years of machine and reader again", comparing.seconds)
    yield time_row("Draw an audit", run_exine("audit", "draw", "W0", "--data-dir", folder).seconds)
