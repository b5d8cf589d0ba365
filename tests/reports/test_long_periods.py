import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from exine.core.errors import InputError
from exine.runtime.exchange.exporting import export_table
from exine.runtime.exchange.importing import import_table
from exine.runtime.reports import counts, export, weeks
from exine.runtime.reports.curves import load_curves
from exine.runtime.store.review.decisions import withdraw_hours
from support.commands import InProcess
from support.site_store import BY, at, bands, scan

THIRTY_YEARS = {"first_day": date(2000, 1, 1), "last_day": date(2029, 12, 31)}


@pytest.fixture
def mixed(site_store):
    first, second, _ = site_store.slides("2026-04-06 11:20", "2026-04-09 09:00")
    scan(site_store, first, [3, 25.2, 25.4, (40, "Alnus")])
    scan(site_store, second, [2, 26], bands(), pattern="bands")
    withdraw_hours(site_store, "roof", at("2026-04-06 23:00"), at("2026-04-07 01:00"), by=BY)
    import_table(site_store, b"date,Betula,Olea\n2026-04-04,5,1\n2026-04-08,7,2\n", "roof", "UTC")
    return site_store


@pytest.mark.parametrize("step", ["1h", "2h", "3h", "day"])
def test_rows_do_not_depend_on_how_the_period_is_divided(mixed, step, monkeypatch):
    whole = counts.count_intervals(mixed, "roof", step)
    monkeypatch.setattr(counts, "_DAYS_AT_ONCE", 1)
    assert counts.count_intervals(mixed, "roof", step) == whole


def test_json_that_is_written_in_parts_is_one_value(mixed, monkeypatch):
    monkeypatch.setattr(export, "_RECORDS_AT_ONCE", 7)
    rows = list(export.records(counts.count_intervals(mixed, "roof", "1h")))
    printed = InProcess(mixed.data_dir).json("report counts --site roof")
    assert printed["intervals"] == json.loads(json.dumps(rows))


def test_too_many_rows_for_a_sheet_or_a_table_are_refused(mixed):
    with pytest.raises(InputError, match="limit of 1,048,575"):
        export_table(mixed, "roof", "xlsx", "1h", **THIRTY_YEARS)
    line = "report counts --site roof --from 2000-01-01 --to 2029-12-31"
    assert "limit of 250,000" in InProcess(mixed.data_dir).refusal(line)


def test_threads_that_want_the_same_weeks_work_them_out_once(mixed, monkeypatch):
    worked, work_out = [], weeks._compute_weeks
    monkeypatch.setattr(weeks, "_compute_weeks", lambda *it: worked.extend(it[-1]) or work_out(*it))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: load_curves(mixed, "roof"), range(4)))
    assert len(worked) == len(set(worked)) == 2


def test_a_page_does_not_wait_while_other_weeks_are_worked_out(mixed, monkeypatch):
    work_out, other = (
        weeks._compute_weeks,
        {"first_day": date(2025, 1, 6), "last_day": date(2025, 1, 7)},
    )

    def interrupted(*arguments):
        monkeypatch.undo()
        assert page.submit(load_curves, mixed, "roof", **other).exception(timeout=20) is None
        return work_out(*arguments)

    monkeypatch.setattr(weeks, "_compute_weeks", interrupted)
    with ThreadPoolExecutor(1) as page:
        load_curves(mixed, "roof")
    assert weeks._compute_weeks is work_out
