"""Simulated weeks with a known truth, audited by the product's own design and arithmetic."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from exine.runtime.counts.audit_design import MORE_OF_A_DAY, crowding, design, more_of_a_day
from exine.runtime.counts.audit_estimate import Misses, correction
from exine.runtime.counts.audit_likeness import likeness_groups
from exine.runtime.counts.audit_sheets import SheetCounts
from exine.runtime.counts.audit_taxa import AnswerCounts
from exine.runtime.counts.audit_variance import SourceCounts
from exine.runtime.counts.limits import weighted_mean
from exine.runtime.taxa.files import read_taxa

HOURS = np.arange(168)
TAXA = ["Betula", "Alnus", "Corylus", "Fraxinus", "Poaceae", "Ulmus", "unidentified"]
LABELS = np.array(["not-pollen", *TAXA])
FIELDS = 11_200
# Real candidates of another laboratory's slides: log odds from and to, candidates, and pollen.
REAL_SCORES = np.array(
    [
        *[(2, 6, 93, 85), (0, 2, 26, 16), (-1, 0, 16, 5), (-2, -1, 30, 4), (-3, -2, 50, 7)],
        *[(-5, -3, 162, 5), (-10, -5, 1165, 4)],
    ]
)
ONSET_DAY = 3
STEPS_H = {"week": 168, "day": 24, "hour": 1}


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


@dataclass(frozen=True)
class Dirty:
    """A week among real amounts of debris, and how it is audited."""

    named_right: float | None = None
    """None for a model that names nothing."""
    singles: int = 300
    sheets: int = 30
    checks_fields: bool = False
    """100 whole fields are checked too. The model has missed no grain."""
    overlooks: float = 0
    """The share of the exceptions on sheets that the reviewer does not tap."""
    times: int = 1
    """How many times the usual area was read."""
    asks_more: bool = False
    """The day whose total has the widest limits then gets more questions."""
    looks: tuple[np.ndarray, ...] = ()
    """For debris and for each of the six taxa, the features that its candidates may have."""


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
    scores = expit(random.normal(case.separation * (truth > 0)) + np.where(kind < 2, 4, -6))
    return np.concatenate(hours), truth, label, scores


def table(shape, *indices):
    return (
        np.bincount(np.ravel_multi_index(indices, shape), None, np.prod(shape)).reshape(shape) * 1.0
    )


def audited(hours, truth, label, scores, random, *, known=None, chosen=False, lost=None):
    """`known` are labelled before the draw and `chosen` after it."""
    crowds = crowding(LABELS[label], hours, np.ones(len(hours)))
    if known is not None:
        hours, truth, label, scores, crowds, chosen = (
            it[~known] for it in (hours, truth, label, scores, crowds, chosen)
        )
    plan = design(LABELS[label], scores, crowds, hours, 300, random)
    return estimated(plan, LABELS[label], hours, truth, label, random, chosen=chosen, lost=lost)


def estimated(
    plan,
    groups,
    hours,
    truth,
    label,
    random,
    *,
    chosen=False,
    lost=None,
    fields=200,
    slips=None,
    steps=STEPS_H,
):
    """For each step and taxon, the estimates in grains with their limits; and hours x taxa, the
    grains on the tape. `lost` gives the hours and taxa of missed grains. `slips` says which
    candidates would be overlooked on a sheet, and which sheets' check tile would."""
    strata, drawn, tiles = plan.strata, plan.asked, plan.asked[len(plan.drawn) :]
    is_overlooked, is_check_overlooked = slips or np.zeros((2, len(hours)), bool)
    is_seen, said = np.zeros(len(hours), bool) | chosen, truth.copy()
    is_seen[drawn] = True
    said[tiles] = np.where(is_overlooked[tiles], label[tiles], truth[tiles])
    size, days, width = strata.max() + 1, hours // 24, len(LABELS)
    tables = (table((size, 7, width), strata[it], days[it], said[it]) for it in (drawn, is_seen))
    names = groups[np.unique(strata, return_index=True)[1]]
    is_on_sheets, passed = np.isin(np.arange(size), strata[tiles]), tiles[(said == label)[tiles]]
    sheets = SheetCounts(
        is_on_sheets & (names == LABELS[0]),
        is_on_sheets & (names != LABELS[0]),
        table((7, width), days[passed], said[passed])[:, 1:],
        len(plan.sheets),
        np.sum(~is_check_overlooked[: len(plan.sheets)]),
    )
    answers = AnswerCounts(table((size, 7), strata, days), *tables, names.tolist(), sheets)
    seen = table((168, width), hours[is_seen], said[is_seen])[:, 1:]
    on_tape = table((168, width), hours, truth)[:, 1:]
    misses = None
    if lost is not None:
        (hour, taxon), field = lost, random.integers(0, FIELDS, len(lost[0]))
        found = table((fields, len(TAXA)), field[field < fields], taxon[field < fields])
        seen += table(seen.shape, hour[field < fields], taxon[field < fields])
        on_tape += table(seen.shape, hour, taxon)
        misses = Misses(found, found.sum(axis=0), fields, FIELDS)
    by_day = seen.reshape(7, 24, -1).sum(axis=1)
    audit = correction(TAXA, np.arange(7) * 86400.0, answers, by_day, misses)
    unlabelled = table((168, size), hours[~is_seen], strata[~is_seen])
    sources, by_taxon = (
        SourceCounts(["total", *TAXA], read_taxa()),
        dict(zip(TAXA, seen.T, strict=True)),
    )
    amounts = audit.source_amounts(HOURS // 24, unlabelled, by_taxon, np.full(168, FIELDS / 168))
    counts = sources.add(audit, 0, amounts) + np.column_stack([seen.sum(axis=1), seen])
    # The shifts between days cancel over the whole drum, since each stratum keeps its sum.
    of_week, without_shifts = (
        SourceCounts(sources.taxa, read_taxa()),
        amounts.reshape(168, 7, -1).copy(),
    )
    without_shifts[..., size + 1] = 0
    of_week.add(audit, 0, without_shifts.reshape(168, -1))
    results = {}
    for name, length in steps.items():
        interval, air = HOURS // length, np.full(168, 1 / length)
        audit_variance = (of_week if name == "week" else sources).pooled(HOURS, interval)
        for column, taxon in enumerate(sources.taxa):
            of_taxon = partial(audit_variance.of, column)
            estimate = weighted_mean(interval, air, counts[:, column], air, 168 // length, of_taxon)
            results[name, taxon] = np.array(estimate[:3])
    return results, on_tape


def audited_week(case, seed):
    """For the week, its days and its hours: the estimates of the total and of Alnus, in grains,
    each with the grains on the tape and the mean that the air would give."""
    random = np.random.default_rng(seed)
    hours, truth, label, scores = candidates(case, random)
    is_false = (truth == 0) & (label > 0)
    known = is_false & (random.random(len(hours)) < case.before)
    chosen = random.random(len(hours)) < is_false * case.after + (truth > 0) * case.confirmed
    lost = None
    if case.missed:
        lost_hours = np.repeat(HOURS, random.poisson(case.missed * shape_of(case.season)))
        lost = lost_hours, random.choice(3, len(lost_hours), p=case.mix)
    estimates, on_tape = audited(
        hours, truth, label, scores, random, known=known, chosen=chosen, lost=lost
    )
    in_air = (2500 + case.rejected / 100 + case.missed) * shape_of(case.season)
    truths = {
        "total": (on_tape.sum(axis=1), in_air),
        "Alnus": (on_tape[:, 1], in_air * case.mix[1]),
    }
    return {
        (name, taxon): np.array(
            [*estimates[name, taxon], *(np.bincount(HOURS // length, it) for it in truths[taxon])]
        )
        for name, length in STEPS_H.items()
        for taxon in truths
    }


def real_log_odds(grains, debris, random):
    """Above the threshold: first the grains', then those of the debris."""
    low, high, found, pollen = REAL_SCORES.T
    kinds = (pollen, grains), (found - pollen, debris)
    band = np.concatenate([random.choice(7, count, p=it / it.sum()) for it, count in kinds])
    return random.uniform(low[band], high[band])


def dirty_week(case, seed):
    """2,500 grains of six taxa among 47,000 pieces of debris, with the real scores. Poaceae begins
    in mid-week and Ulmus is rare.

    Returns (estimate, low, high, tape) x (total and six taxa) x days, the same for the week's
    total, and the day that was the widest after the first draw.
    """
    random, named_right = np.random.default_rng(seed), case.named_right
    grains, debris = 2500 * case.times, 47_000 * case.times
    weather = random.lognormal(0, 0.5, (7, 1)) * random.lognormal(0, 0.3, (7, 6))
    by_day = weather * [0.4, 0.2, 0.1, 0.08, 0.35, 0.015]
    by_day[:ONSET_DAY, TAXA.index("Poaceae")] = 0
    in_air = by_day[HOURS // 24] * shape_of("daily")[:, None]
    cells = np.repeat(np.arange(168 * 6), random.poisson(grains * in_air / in_air.sum()).ravel())
    hours = np.append(cells // 6, random.integers(0, 168, debris))
    truth = np.append(1 + cells % 6, np.zeros(debris, int))
    log_odds = real_log_odds(len(cells), debris, random)
    name = np.full(len(hours), len(TAXA))
    if named_right is not None:
        other = 1 + (truth + random.integers(0, np.where(truth > 0, 5, 6))) % 6
        name = np.where((truth > 0) & (random.random(len(hours)) < named_right), truth, other)
    label, scores = name * (log_odds >= 0), expit(log_odds)
    crowds = crowding(LABELS[label], hours, np.ones(len(hours)))
    groups = LABELS[label].astype("U14")
    if case.looks:
        features = [case.looks[it][random.integers(len(case.looks[it]))] for it in truth[label > 0]]
        groups[label > 0] = likeness_groups(np.array(features), case.singles, random)
    plan = design(groups, scores, crowds, hours, case.singles, random, case.sheets)
    steps = {name: STEPS_H[name] for name in ("week", "day")}
    slips = tuple(random.random((2, len(hours))) < case.overlooks)
    answered = partial(estimated, slips=slips, steps=steps)
    if case.checks_fields:
        answered = partial(answered, lost=np.zeros((2, 0), int), fields=100)
    estimates, on_tape = answered(plan, groups, hours, truth, label, random)
    mean, low, high = estimates["day", "total"]
    widest = np.argmax((high - low) / mean)
    if case.asks_more:
        is_of_day = hours // 24 == widest
        plan = more_of_a_day(plan, groups, scores, is_of_day, *MORE_OF_A_DAY, random)
        estimates, on_tape = answered(plan, groups, hours, truth, label, random)
    tape = np.column_stack([on_tape.sum(axis=1), on_tape[:, :6]]).reshape(7, 24, 7).sum(axis=1).T
    days = np.stack([estimates["day", taxon] for taxon in ["total", *TAXA[:6]]], axis=1)
    return np.array([*days, tape]), np.append(estimates["week", "total"], tape[0].sum()), widest


def dirty_scores(case, runs):
    days, weeks, widest = zip(*(dirty_week(case, seed) for seed in range(runs)), strict=True)
    mean, low, high, tape = np.stack(days, axis=1)
    week, week_low, week_high, week_tape = np.transpose(weeks)
    is_held, grass = (low <= tape) & (tape <= high), 1 + TAXA.index("Poaceae")
    of_widest = np.arange(runs), 0, widest
    return {
        "within": np.mean(abs(week / week_tape - 1) <= 0.1),
        "bias": np.mean(week / week_tape - 1),
        "holds_tape": np.mean((week_low <= week_tape) & (week_tape <= week_high)),
        "half_width": np.median((week_high - week_low) / 2 / week_tape),
        "upper": np.median(week_high / week - 1),
        "days": is_held[:, 0].mean(),
        "taxa": is_held[:, 1:].mean(),
        "onset": is_held[:, grass, ONSET_DAY - 1 : ONSET_DAY + 1].mean(),
        "rare": is_held[:, -1].mean(),
        "main_half_width": np.median((high - low)[:, 1] / 2 / tape[:, 1]),
        "taxon_error": np.mean(abs(mean - tape)[:, 1:].sum(axis=1) / tape[:, 0]),
        "before_onset": np.mean(mean[:, grass, :ONSET_DAY] / tape[:, 0, :ONSET_DAY]),
        "widest_bias": np.mean((mean / tape.clip(1))[of_widest] - 1),
        "widest_held": is_held[of_widest].mean(),
        "widest_total": np.median(((high - low) / 2 / tape.clip(1))[of_widest]),
        "widest_taxon": np.median(((high - low) / 2 / tape.clip(1))[np.arange(runs), 1, widest]),
    }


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
