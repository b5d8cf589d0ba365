"""Divides each day's estimated pollen among the taxa, by the evidence of that day alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.core.labels import UNIDENTIFIED
from exine.runtime.counts.audit_design import LIKENESS_GROUP
from exine.runtime.counts.audit_sheets import SheetCounts

_PREDICTION_IN_ANSWERS = 6
"""How many of a day's answers about one of the model's labels weigh as much as the prediction."""
_ANSWERS_THAT_REFUTE_A_NAME = 3
# One grain among the rejected stands for hundreds, and would otherwise decide its day's taxa.
_MOST_WEIGHT_OVER_MEAN = 2
_EVEN_ANSWERS_PER_TAXON = 2
"""Spread over the likeness groups, so that no taxon is ruled out in one by a few answers."""
_TINY = 1e-12


class AnswerCounts(NamedTuple):
    """Strata x days x labels. Label 0 is `not-pollen`, and the others are the taxa."""

    sizes: Floats
    """Strata x days: the candidates."""
    drawn: Floats
    seen: Floats
    """The drawn, and those that somebody chose to label after the draw."""
    model_labels: Sequence[str]
    """For each stratum, what the model called it at the draw, or "" if that was not stored."""
    sheets: SheetCounts

    @property
    def spans_days(self) -> NDArray[np.bool_]:
        """For each stratum. One that lies within a day has answers of that day alone."""
        return np.asarray((self.sizes > 0).sum(axis=1) > 1)


class TaxonShares(NamedTuple):
    """The taxa's shares of the pollen that nobody has labelled."""

    shares: Floats
    """Strata x days x taxa."""
    variances: Floats
    """Days x taxa, of the share in the whole day."""
    steps: Floats
    """For each day, the share that one more answer would decide."""


def share_of(parts: Floats, whole: Floats) -> Floats:
    return parts / np.maximum(whole, _TINY)


def taxon_shares(taxa: Sequence[str], answers: AnswerCounts, pollen: Floats) -> TaxonShares:
    """`pollen` is strata x days: the grains that the unlabelled candidates stand for.

    The strata with one label of the model form a group. Its pollen is predicted to be what the
    model called it, as often as that was right on the drum, and otherwise to be like all of that
    day's answers. The group's own answers of that day then correct the prediction.
    """
    labels, group_of = np.unique(answers.model_labels, return_inverse=True)
    groups = np.eye(len(labels))[:, group_of]

    def by_group(values: Floats) -> Floats:
        return np.tensordot(groups, values, 1)

    hits = answers.drawn[..., 1:]
    weights = share_of(answers.sizes.sum(axis=1), answers.drawn.sum(axis=(1, 2)))
    of_stratum = hits.sum(axis=(1, 2))
    mean_weights = share_of(by_group(weights * of_stratum), by_group(of_stratum))
    weights = np.minimum(weights, _MOST_WEIGHT_OVER_MEAN * mean_weights[group_of])[:, None, None]
    # From here on arrays are groups x days x taxa, with a length of 1 where they do not vary.
    weighted, seen = by_group(weights * hits), by_group(answers.seen[..., 1:])
    weight = weighted.sum(axis=2, keepdims=True)
    answered = share_of(weighted, weight)
    # Unequal weights make answers tell less: this is Kish's effective number.
    asked = share_of(weight**2, by_group(weights**2 * hits).sum(axis=2, keepdims=True))
    unlabelled = by_group(pollen)[..., None]
    grains = unlabelled + seen.sum(axis=2, keepdims=True)

    is_unidentified = np.array(taxa) == UNIDENTIFIED
    is_name = ((labels[:, None] == np.array(taxa)) & ~is_unidentified)[:, None]
    right = (weighted * is_name).sum(axis=2, keepdims=True)
    accuracy = share_of(right.sum(axis=1, keepdims=True), weight.sum(axis=1, keepdims=True))
    # Wrong names come with all pollen, so they make up more of a name on a day when it is scarce.
    on_drum = share_of(grains.sum(axis=1, keepdims=True), grains.sum())
    wrong = share_of((1 - accuracy) * on_drum * grains.sum(axis=0), grains)
    accuracy = (1 - wrong).clip(0) * (accuracy > 0)
    accuracy *= (right > 0) | (asked.round(6) < _ANSWERS_THAT_REFUTE_A_NAME)
    mean_grains = share_of(grains.sum(axis=0), asked.sum(axis=0))
    votes = np.minimum(grains, _MOST_WEIGHT_OVER_MEAN * mean_grains * asked)
    votes = share_of(votes, votes.sum(axis=0))
    has_answers = asked.sum(axis=0) > 0
    of_day = np.where(has_answers, (votes * answered).sum(axis=0), is_unidentified)
    trust = asked / (asked + _PREDICTION_IN_ANSWERS)
    unnamed = np.tile(of_day, (len(labels), 1, 1))
    is_alike = np.char.startswith(labels, LIKENESS_GROUP)
    unnamed[is_alike] = _by_likeness(of_day, weighted[is_alike], asked[is_alike].sum())
    shares = trust * answered + (1 - trust) * (accuracy * is_name + (1 - accuracy) * unnamed)
    rest = (shares * grains - seen).clip(0)
    left = rest.sum(axis=2, keepdims=True)

    # The grains whose taxon each group's answers decide, directly and through the day's mixture.
    like_day = (grains * (1 - trust) * (1 - accuracy)).sum(axis=0)
    decided = grains * trust + like_day * votes
    per_answer = share_of(decided, asked)
    variances = (decided * (per_answer - 1).clip(0) * shares * (1 - shares)).sum(axis=0)
    # A name is right more often on some days than on others.
    by_name = unlabelled * (1 - trust) * is_name
    variances += (by_name**2 * accuracy * (1 - accuracy) / _PREDICTION_IN_ANSWERS).sum(axis=0)
    step = share_of((decided * per_answer).sum(axis=0), decided.sum(axis=0))
    whole = unlabelled.sum(axis=0)
    return TaxonShares(
        np.where(left > 0, share_of(rest, left), shares)[group_of],
        share_of(variances, whole**2).clip(0, 0.25),
        share_of(np.where(has_answers, step, like_day), whole).clip(0, 1)[:, 0],
    )


def _by_likeness(of_day: Floats, weighted: Floats, asked: float) -> Floats:
    """Groups x days x taxa: each day's mixture, given the likeness group, by Bayes' rule.

    The whole drum's answers say how each taxon looks, but only the day's say that it was there.
    """
    on_drum = weighted.sum(axis=1, keepdims=True)
    on_drum += _EVEN_ANSWERS_PER_TAXON * on_drum.sum(axis=2, keepdims=True) / max(asked, 1) + _TINY
    joint = of_day * on_drum / on_drum.sum(axis=0)
    shares: Floats = joint / joint.sum(axis=2, keepdims=True)
    return shares
