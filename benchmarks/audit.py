"""How well an audit of 300 answers corrects simulated weeks: python benchmarks/audit.py [RUNS]"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.audit_weeks import Case, dirty_scores, scores_of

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
MODELS = {"Untaught": None, "Names 90 % right": 0.9}
DIRTY_HEADINGS = [
    *("Week within 10 %", "Bias", "Week held", "Half-width", "Days held", "Days and taxa held"),
    *("Held next to the onset", "Rare taxon held", "Half-width of a day's main taxon"),
    "Share before the onset",
]


def print_table(headings, cases, measure, runs):
    print(f"| Case | {' | '.join(headings)} |\n{'|---' * (len(headings) + 1)}|")
    for title, case in cases.items():
        cells = ["" if it is None else f"{100 * it:.1f} %" for it in measure(case, runs).values()]
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


def main():
    runs = int(sys.argv[1]) if sys.argv[1:] else 500
    print_table(DIRTY_HEADINGS, MODELS, dirty_scores, runs)
    print()
    print_table(HEADINGS, CASES, scores_of, runs)


if __name__ == "__main__":
    main()
