"""Says whether a draft is better than the model in use, from both models' answers.

Reviews are no fair sample of the tape. So candidates are put in strata by what each model says
and by whether the scan was in doubt, and a held-out review stands for its stratum's share of a
random sample of the tape. Where the models differ, the weight is thus how often they differ there.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel

from exine.core.labels import NOT_POLLEN, UNIDENTIFIED

CLEAR_Z = 1.64
"""A gain of this many standard errors comes by chance one time in twenty."""

TOLERATED_SHARE = 0.03
"""The share of the grains that a draft may get wrong in addition, and still not be worse."""

MAX_MISNAMED_SHARE = 0.35
MAX_TOTAL_CHANGE, MIN_CHANGED_GRAINS = 0.10, 3
"""Wrong labels pass a test on labels that are as wrong, so a larger change needs a person."""

Outcome = Literal["better", "unproven", "check totals", "worse"]
ADVICE: dict[Outcome, str] = {
    "better": "Apply it: the draft is better than the model in use.",
    "unproven": "Do not apply it yet: the draft is not shown to be better. Review more.",
    "check totals": "Do not apply it unchecked: the draft changes the pollen totals a lot.",
    "worse": "Do not apply it: the draft is worse. Look for wrong labels, and teach again.",
}


class Answers(NamedTuple):
    """What the model in use and the draft call one candidate."""

    old: str
    new: str
    was_doubtful: bool

    @property
    def stratum(self) -> tuple[bool, bool, bool]:
        return self.old != NOT_POLLEN, self.new != NOT_POLLEN, self.was_doubtful


class WeightedLabel(NamedTuple):
    label: str
    answers: Answers
    weight: float
    """How many candidates of the tape this held-out label stands for."""


class Mistakes(BaseModel):
    """For every 100 grains on the tape."""

    false_grains: float
    lost_grains: float


class PollenScores(BaseModel):
    tested: int
    old: Mistakes
    new: Mistakes
    gain_z: float


class TaxonScores(BaseModel):
    """Shares of the held-out grains of a named taxon."""

    tested: int
    taxon_count: int
    commonest: str
    commonest_right: float
    old_right: float
    new_right: float
    new_misnamed: float
    gain_z: float
    gain_over_commonest_z: float


class DrumTotal(BaseModel):
    """Grains counted as pollen. People's labels stand in all three."""

    name: str
    now: int
    old: float
    new: float
    margin: float
    """Half the 95 % interval of `new`, which is estimated from a sample."""


class Verdict(BaseModel):
    outcome: Outcome
    reasons: list[str]
    pollen: PollenScores | None
    taxon: TaxonScores | None
    drums: list[DrumTotal]

    @property
    def advice(self) -> str:
        return ADVICE[self.outcome]


def judge(
    reviews: Sequence[tuple[str, Answers]],
    tape: Sequence[tuple[float, Answers]],
    drums: Sequence[DrumTotal],
    references: Sequence[tuple[str, Answers]] = (),
) -> Verdict:
    """Weighs held-out `reviews` by `tape`: sampled candidates, and how many each stands for.

    Nobody looked at the held-out grains of `references`, so they only test the naming.
    """
    on_tape: dict[tuple[bool, bool, bool], float] = {}
    for weight, answers in tape:
        on_tape[answers.stratum] = on_tape.get(answers.stratum, 0) + weight
    tested = Counter(answers.stratum for _, answers in reviews)
    weighted = [
        WeightedLabel(label, answers, 1 + on_tape.get(answers.stratum, 0) / tested[answers.stratum])
        for label, answers in reviews
    ]
    # What both models count and no review tests is taken to be pollen.
    untested_grains = sum(n for key, n in on_tape.items() if all(key[:2]) and key not in tested)
    pollen = _pollen_scores(weighted, untested_grains)
    taxon = _taxon_scores([*weighted, *(WeightedLabel(*each, 1) for each in references)])
    findings = [_on_pollen(pollen), _on_taxon(taxon), _on_totals(drums)]
    outcomes = {outcome for outcome, _ in findings}
    gravest_first: tuple[Outcome, ...] = ("worse", "check totals", "unproven", "better")
    return Verdict(
        outcome=next((each for each in gravest_first if each in outcomes), "unproven"),
        reasons=[reason for _, reason in findings],
        pollen=pollen,
        taxon=taxon,
        drums=list(drums),
    )


def _z(weighted_gains: Iterable[float]) -> float:
    """The sum of paired differences, in the standard errors that it has if their signs are luck."""
    gains = list(weighted_gains)
    return sum(gains) / (math.hypot(*gains) or 1)


def _pollen_scores(labels: Sequence[WeightedLabel], untested_grains: float) -> PollenScores | None:
    # Rejections alone would make a draft look the better, the more pollen it lost.
    if all(it.label == NOT_POLLEN for it in labels):
        return None
    grains = max(1, untested_grains + sum(it.weight for it in labels if it.label != NOT_POLLEN))

    def errors(side: int) -> list[float]:
        """Positive for a false grain, and negative for a lost one."""
        return [
            it.weight * ((it.label == NOT_POLLEN) - (it.answers[side] == NOT_POLLEN))
            for it in labels
        ]

    def mistakes(signed: list[float]) -> Mistakes:
        return Mistakes(
            false_grains=100 * sum(each for each in signed if each > 0) / grains,
            lost_grains=100 * sum(-each for each in signed if each < 0) / grains,
        )

    old, new = errors(0), errors(1)
    gain_z = _z(abs(before) - abs(after) for before, after in zip(old, new, strict=True))
    return PollenScores(tested=len(labels), old=mistakes(old), new=mistakes(new), gain_z=gain_z)


def _taxon_scores(labels: Sequence[WeightedLabel]) -> TaxonScores | None:
    # A grain that the draft rejects is a mistake of the other question.
    grains = [
        it._replace(label=it.label.casefold())
        for it in labels
        if it.label not in (NOT_POLLEN, UNIDENTIFIED) and it.answers.new != NOT_POLLEN
    ]
    if not grains:
        return None
    spellings = {it.label.casefold(): it.label for it in labels}
    taxa = sorted({it.label for it in grains})
    commonest = max(taxa, key=lambda taxon: sum(it.weight for it in grains if it.label == taxon))
    total = sum(it.weight for it in grains)

    def right(names: Iterable[str]) -> list[float]:
        pairs = zip(grains, names, strict=True)
        return [it.weight / total * (it.label == name.casefold()) for it, name in pairs]

    old, new = right(it.answers.old for it in grains), right(it.answers.new for it in grains)
    guessed = right(commonest for _ in grains)
    named = sum(it.weight for it in grains if it.answers.new != UNIDENTIFIED) / total
    return TaxonScores(
        tested=len(grains),
        taxon_count=len(taxa),
        commonest=spellings[commonest],
        commonest_right=sum(guessed),
        old_right=sum(old),
        new_right=sum(new),
        new_misnamed=max(0, named - sum(new)),
        gain_z=_z(a - b for a, b in zip(new, old, strict=True)),
        gain_over_commonest_z=_z(a - b for a, b in zip(new, guessed, strict=True)),
    )


# A finding without an outcome speaks neither for nor against the draft.
_Finding = tuple[Outcome | None, str]


def _on_pollen(scores: PollenScores | None) -> _Finding:
    if scores is None:
        return None, "Is it pollen? No held-out review is of pollen, so that is not tested."
    old, new = (each.false_grains + each.lost_grains for each in (scores.old, scores.new))
    figures = (
        f"Is it pollen? For every 100 grains on the tape the draft makes {new:.0f} mistakes, "
        f"and the model in use {old:.0f}. That rests on {scores.tested} held-out reviews."
    )
    if new - old > 100 * TOLERATED_SHARE:
        return "worse", f"{figures} The draft is worse."
    if scores.gain_z >= CLEAR_Z:
        return "better", f"{figures} The draft is better."
    return None, f"{figures} They show no clear difference."


def _on_taxon(scores: TaxonScores | None) -> _Finding:
    if scores is None:
        return None, "Which taxon? No held-out grain tests that."
    figures = (
        f"Which taxon? The draft names {100 * scores.new_right:.0f} % rightly, the model in use "
        f"{100 * scores.old_right:.0f} %, and always saying {scores.commonest} "
        f"{100 * scores.commonest_right:.0f} %."
    )
    if scores.new_misnamed > MAX_MISNAMED_SHARE:
        return "worse", f"{figures} It gives {100 * scores.new_misnamed:.0f} % a wrong name."
    if scores.old_right - scores.new_right > TOLERATED_SHARE and scores.gain_z < -1:
        return "worse", f"{figures} That is worse than the model in use."
    if scores.taxon_count == 1:
        return "unproven", f"{figures} With one taxon to test on, that shows nothing."
    if scores.gain_over_commonest_z <= 0:
        return "worse", f"{figures} That is no better than guessing."
    if scores.gain_over_commonest_z < CLEAR_Z:
        return "unproven", f"{figures} On {scores.tested} grains, that lead may be luck."
    if scores.gain_z >= CLEAR_Z:
        return "better", f"{figures} That is better than both."
    return None, f"{figures} That beats guessing, but not clearly the model in use."


def _is_large(before: float, after: float, margin: float = 0) -> bool:
    return abs(after - before) - margin > max(MAX_TOTAL_CHANGE * before, MIN_CHANGED_GRAINS)


def _on_totals(drums: Sequence[DrumTotal]) -> _Finding:
    if not drums:
        return None, "Totals: no recent drum has all its pictures, so their change is not known."
    old, new = sum(each.old for each in drums), sum(each.new for each in drums)
    change = f" ({100 * (new - old) / old:+.0f} %)" if old else ""
    figures = (
        f"Totals: on the recent drums the draft counts {new:.0f} grains, "
        f"and the model in use {old:.0f}{change}."
    )
    moved = [each.name for each in drums if _is_large(each.old, each.new, each.margin)]
    if moved or _is_large(old, new):
        where = f" The change is large on {', '.join(moved)}." if moved else ""
        return "check totals", (
            f"{figures}{where} Wrong labels can cause that, and held-out labels that are "
            "just as wrong would not show it."
        )
    if _is_large(now := sum(each.now for each in drums), new):
        figures += f" The stored total is {now}, so naming those drums anew changes it with either."
    return None, figures
