"""Answers an audit of 495,000 candidates through the pages: python benchmarks/audit_pages.py

That is ten times a usual week, as when the whole deposit is read. Each page is asked for straight
after an answer, so none of its figures are cached.
"""

import re
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import numpy as np
from scipy.special import expit

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from exine.runtime.store.database import Store
from exine.runtime.store.triggers import drop_triggers, install_triggers
from filled_store import fill
from support.audit_weeks import real_log_odds
from support.pages import serving

GRAINS, DEBRIS, FIRST_ID, ROUNDS = 25_000, 470_000, 1_000_000, 5
ADD_CANDIDATE = """INSERT INTO candidates (id, scan_id, seen_in_field, owner_field, replaced, x_mm,
y_mm, z_um, width_um, height_um, model_label, score)
VALUES (?1, ?2, ?3, ?3, 0, 0.24 * (?3 % 200) + 0.1, 3.1 + ?3 / 200, 0, 25, 25, ?4, ?5)"""


def fill_with_dirt(folder):
    """Returns whether each added candidate is pollen."""
    fill(folder, weeks=1, dirty_weeks=0)
    random, count = np.random.default_rng(0), GRAINS + DEBRIS
    order = random.permutation(count)
    log_odds = real_log_odds(GRAINS, DEBRIS, random)[order]
    columns = (
        FIRST_ID + np.arange(count),
        1 + np.arange(count) * 7 // count,
        random.integers(0, 1600, count),
        np.where(log_odds > 0, "Betula", "not-pollen"),
        expit(log_odds),
    )
    with Store(folder) as store, store.writing() as connection:
        drop_triggers(connection)
        rows = list(zip(*(column.tolist() for column in columns), strict=True))
        connection.exec_driver_sql(ADD_CANDIDATE, rows)
        install_triggers(connection)
    return order < GRAINS


def use(web, is_pollen):
    costs_s = defaultdict(list)

    def timed(title, request, *arguments, **fields):
        start_s = np.array([time.process_time(), time.perf_counter()])
        reply = request(*arguments, **fields)
        costs_s[title].append([time.process_time(), time.perf_counter()] - start_s)
        return reply

    def truth(grain_id):
        return "Betula" if grain_id >= FIRST_ID and is_pollen[grain_id - FIRST_ID] else "not-pollen"

    timed("Draw", web.submit, "/audit/draw?drum=W0", candidates=300, sheets=30, fields=5)
    while "is in force" not in (
        page := timed("Questions or a sheet", web.page, "/audit", drum="W0")
    ):
        ids = list(map(int, re.findall(r'data-id="(\d+)"', page)))
        if action := re.search(r'data-action="([^"]+)', page):
            label = "not-pollen" if "is not pollen" in page else "Betula"
            tapped = [it for it in ids if truth(it) != label]
            form = {"shown": " ".join(map(str, ids)), "tapped": " ".join(map(str, tapped))}
            timed("Save a sheet", web.submit, action[1].replace("&amp;", "&"), **form)
        else:
            for label in set(map(truth, ids)):
                timed("Save answers", web.label, [it for it in ids if truth(it) == label], label)
    costs_s["Questions or a sheet"].pop()
    answer = web.tiles("/audit/answers", drum="W0")[0]
    for title, path in {
        "The answers": "/audit/answers?drum=W0",
        "The finished audit, with its figures": "/audit?drum=W0",
        "The drum, with its figures": "/drum?name=W0",
    }.items():
        for turn in range(ROUNDS):
            web.label([answer], ("Alnus", "Betula")[turn % 2])
            timed(title, web.page, path)
    return costs_s


def main():
    with tempfile.TemporaryDirectory() as folder:
        is_pollen = fill_with_dirt(Path(folder))
        with serving(Path(folder)) as web:
            costs_s = use(web, is_pollen)
    print("| Request | Median processor time | Median on the clock |\n|---|---|---|")
    for title, costs in costs_s.items():
        cells = (f"{1000 * median(each):.0f} ms" for each in zip(*costs, strict=True))
        print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
