"""Prints an evaluation for people."""

from exine.cli.printing import print_table
from exine.runtime.pollen.scoring import Evaluation, MatchCounts, ScoreWithLimits


def _number(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def _estimate(estimate: ScoreWithLimits, form: str = ".3f") -> str:
    if estimate.value is None:
        return "-"
    return f"{estimate.value:{form}} ({estimate.low:{form}} to {estimate.high:{form}})"


def _row(counts: MatchCounts) -> dict[str, object]:
    return {
        "found": counts.found,
        "missed": counts.missed,
        "false": counts.false,
        "recall": _estimate(counts.recall),
        "precision": _estimate(counts.precision),
        "F1": _number(counts.f1),
        "mean IoU": _number(counts.mean_iou),
    }


def print_evaluation(scores: Evaluation) -> None:
    totals = {"all": scores.all_grains, "whole": scores.whole_grains}
    print_table([{"grains": name, **_row(counts)} for name, counts in totals.items()])
    print(
        f"\nFound at a picture's edge: {scores.found_at_edge}"
        f"\nFalse grains per mm2: {_estimate(scores.false_per_mm2, '.2f')}"
        f", on {scores.area_mm2:.3g} mm2"
        f"\nCount bias: {_number(scores.count_bias, '+.1%')}"
        "\nIntervals are exact, at 95 %.\n"
    )
    columns = ("found", "missed", "recall", "mean IoU")
    print_table(
        [
            {"taxon": taxon, **{key: _row(counts)[key] for key in columns}}
            for taxon, counts in scores.by_taxon.items()
        ]
    )
    print()
    reported = sorted({label for row in scores.confusion.values() for label in row})
    print_table(
        [
            {"annotated \\ reported": label, **{name: row.get(name, 0) for name in reported}}
            for label, row in scores.confusion.items()
        ]
    )
