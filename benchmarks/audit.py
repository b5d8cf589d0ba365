"""How well an audit corrects simulated weeks: python benchmarks/audit.py [RUNS]"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.audit_weeks import Case, Dirty, dirty_scores, scores_of

CASES = {
    "Informative score": Case(1.5, "daily"),
    "Score and hour tell nothing": Case(),
    "No pollen in two thirds of the hours, score tells nothing": Case(0, "bursts"),
    "Three taxa, confused": Case(1.5, "daily", (0.8, 0.15, 0.05)),
    "10,000 rejected besides": Case(1.5, "bursts", rejected=10_000),
    "60 % of the false weeded out before": Case(before=0.6),
    "60 % of the false weeded out after": Case(after=0.6),
    "All the false weeded out after": Case(after=1),
    "All the true confirmed after": Case(confirmed=1),
    "500 grains missed, 200 fields checked": Case(1.5, "daily", missed=500),
}
HEADINGS = [
    *("Week within 10 %", "Bias", "Limits hold the tape", "Hold the air", "Half-width"),
    *("Days held", "Hours held", "Minor taxon held", "False left in empty hours"),
]
DIRTY_CASES = {
    "Untaught": Dirty(),
    "Names 90 % right": Dirty(0.9),
    "Untaught, overlooks 1 in 10": Dirty(overlooks=0.1),
    "90 % right, overlooks 1 in 10": Dirty(0.9, overlooks=0.1),
    "Untaught, ten times the area": Dirty(times=10),
    "90 % right, ten times the area": Dirty(0.9, times=10),
    "Untaught, no sheets": Dirty(sheets=0),
    "Untaught, 200 answers and 25 sheets": Dirty(singles=200, sheets=25),
    "90 % right, 200 and 25": Dirty(0.9, singles=200, sheets=25),
    "90 % right, 200 and 25, overlooks 1 in 10": Dirty(0.9, singles=200, sheets=25, overlooks=0.1),
    "Untaught, 100 whole fields checked": Dirty(checks_fields=True),
    "Untaught, more questions": Dirty(asks_more=True),
}
DIRTY_HEADINGS = [
    *("Week within 10 %", "Bias", "Week held", "Half-width", "Upper limit above the value"),
    *("Days held", "Days and taxa held", "Held next to the onset", "Rare taxon held"),
    *("Half-width of a day's main taxon", "Error of a day's taxa", "Share before the onset"),
    *("Widest day: bias", "Held", "Half-width", "Half-width of its main taxon"),
]


def print_table(headings, cases, measure, runs):
    print(f"| Case | {' | '.join(headings)} |\n{'|---' * (len(headings) + 1)}|")
    with ProcessPoolExecutor() as pool:
        results = pool.map(partial(measure, runs=runs), cases.values())
        for title, scores in zip(cases, results, strict=True):
            cells = ["" if it is None else f"{100 * it:.1f} %" for it in scores.values()]
            print(f"| {title} | {' | '.join(cells)} |", flush=True)


def main():
    runs = int(sys.argv[1]) if sys.argv[1:] else 500
    print_table(DIRTY_HEADINGS, DIRTY_CASES, dirty_scores, runs)
    print()
    print_table(HEADINGS, CASES, scores_of, runs)


if __name__ == "__main__":
    main()
