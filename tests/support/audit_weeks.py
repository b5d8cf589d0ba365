"""Simulated weeks with a known truth, audited by the product's own design and arithmetic."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from exine.runtime.counts.audit_design import crowding, design
from exine.runtime.counts.audit_estimate import AnswerCounts, Misses, correction
from exine.runtime.counts.audit_variance import SourceCounts
from exine.runtime.counts.limits import weighted_mean

HOURS = np.arange(168)
LABELS = np.array(["not-pollen", "Betula", "Alnus", "Corylus"])
FIELDS = 11_200


@dataclass(frozen=True)
class Case:
    separation: float = 0
    """Between the scores of true and false grains, in standard deviations."""
    season: str = "flat"
    """`flat`, `daily` for a daily wave, or `bursts` for pollen in a third of the hours only."""
    mix: tuple[float, ...] = (1, 0, 0)
    """The taxa's shares. If there are several, the model names one grain in seven at random."""
    rejected: int = 0
    """More candidates, which the model rejects. One in a hundred is pollen."""
    before: float = 0
    after: float = 0
    """The share of the false grains that a reviewer weeds out before, or after, the audit."""
    confirmed: float = 0
    """The share of the true grains that a reviewer confirms after the audit."""
    missed: int = 0
    """Grains that never became candidates. 200 whole fields are then checked."""


def shape_of(season):
    wave = 1 + 0.9 * np.sin((HOURS - 6) / 24 * 2 * np.pi)
    bursts = (HOURS % 24 >= 8) * (HOURS % 24 < 19) * (HOURS // 24 % 3 != 2) * wave
    shape = {"flat": np.ones(168), "daily": wave, "bursts": bursts}[season]
    return shape / shape.sum()


def candidates(case, random):
    """2,500 true and 2,500 false grains on average, then the rejected."""
    shape, even = shape_of(case.season), shape_of("flat")
    kinds = [(2500, shape), (2500, even), (case.rejected / 100, shape), (case.rejected, even)]
    hours = [np.repeat(HOURS, random.poisson(count * spread)) for count, spread in kinds]
    kind = np.repeat(np.arange(4), list(map(len, hours)))
    taxon, guess = 1 + random.choice(3, (2, len(kind)), p=case.mix)
    truth = taxon * (kind % 2 == 0)
    label = np.where((truth > 0) & (random.random(len(kind)) > 1 / 7), truth, guess) * (kind < 2)
    scores = random.normal(case.separation * (truth > 0))
    return np.concatenate(hours), truth, label, scores


def table(rows, columns, shape):
    return np.bincount(rows * shape[1] + columns, None, shape[0] * shape[1]).reshape(shape) * 1.0


def audited_week(case, seed):
    """For the week, its days and its hours: the estimates of the total and of Alnus, in grains,
    each with the grains on the tape and the mean that the air would give."""
    random = np.random.default_rng(seed)
    hours, truth, label, scores = candidates(case, random)
    crowds = crowding(LABELS[label], hours, np.ones(len(hours)))
    is_false = (truth == 0) & (label > 0)
    is_open = ~(is_false & (random.random(len(hours)) < case.before))
    hours, truth, label, is_false = (it[is_open] for it in (hours, truth, label, is_false))
    strata, drawn = design(LABELS[label], scores[is_open], crowds[is_open], 300, random)
    is_seen = random.random(len(hours)) < is_false * case.after + (truth > 0) * case.confirmed
    is_seen[drawn] = True
    size = strata.max() + 1
    tables = (table(strata[it], truth[it], (size, 4)) for it in (drawn, is_seen))
    answers = AnswerCounts(np.bincount(strata) * 1.0, *tables)
    seen, on_tape = (table(hours[it], truth[it], (168, 4))[:, 1:] for it in (is_seen, slice(None)))
    misses = None
    if case.missed:
        lost = np.repeat(HOURS, random.poisson(case.missed * shape_of(case.season)))
        taxon = random.choice(3, len(lost), p=case.mix)
        field = random.integers(0, FIELDS, len(lost))
        found = table(field[field < 200], taxon[field < 200], (200, 3))
        seen += table(lost[field < 200], taxon[field < 200], (168, 3))
        on_tape += table(lost, taxon, (168, 3))
        misses = Misses(found, found.sum(axis=0), 200, FIELDS)
    audit = correction(LABELS[1:].tolist(), answers, seen.sum(axis=0), misses)
    unlabelled = table(hours[~is_seen], strata[~is_seen], (168, size))
    sources, by_taxon = SourceCounts(["total", "Alnus"]), dict(zip(LABELS[1:], seen.T, strict=True))
    counts = sources.add(
        audit, 0, audit.source_amounts(unlabelled, by_taxon, np.full(168, FIELDS / 168))
    )
    counts += np.column_stack([seen.sum(axis=1), seen[:, 1]])
    in_air = (2500 + case.rejected / 100 + case.missed) * shape_of(case.season)
    truths = [(on_tape.sum(axis=1), in_air), (on_tape[:, 1], in_air * case.mix[1])]
    results = {}
    for name, length in (("week", 168), ("day", 24), ("hour", 1)):
        interval, air = HOURS // length, np.full(168, 1 / length)
        audit_variance = sources.pooled(HOURS, interval)
        for column, taxon in enumerate(sources.taxa):
            of_taxon = partial(audit_variance.of, column)
            estimate = weighted_mean(interval, air, counts[:, column], air, 168 // length, of_taxon)
            sums = [np.bincount(interval, it) for it in truths[column]]
            results[name, taxon] = np.array([*estimate[:3], *sums])
    return results


def scores_of(case, runs):
    weeks = [audited_week(case, seed) for seed in range(runs)]
    joined = {key: np.hstack([week[key] for week in weeks]) for key in weeks[0]}

    def held(step, taxon="total", truth=4):
        values = joined[step, taxon]
        return np.mean((values[1] <= values[truth]) & (values[truth] <= values[2]))

    mean, low, high, on_tape, _ = joined["week", "total"]
    hourly = joined["hour", "total"]
    empty = hourly[0, hourly[4] == 0]
    return {
        "within": np.mean(abs(mean / on_tape - 1) <= 0.1),
        "bias": np.mean(mean / on_tape - 1),
        "holds_tape": held("week", truth=3),
        "holds_air": held("week"),
        "half_width": np.median((high - low) / 2 / on_tape),
        "days": held("day"),
        "hours": held("hour"),
        "taxon": held("week", "Alnus") if case.mix[1] else None,
        "left": empty.mean() / (2500 / 168) if len(empty) else None,
    }
