"""What an audit's page asks next, and how far the answers have come."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, select

from exine.core.labels import NOT_POLLEN
from exine.runtime.counts.audit_design import expected_pollen
from exine.runtime.counts.audit_forecast import expected_minutes, relative_half_widths
from exine.runtime.store.audit.answers import AuditAnswers, AuditSheet
from exine.runtime.store.audit.audits import Audit, audit_of, current_answers, newest_answers
from exine.runtime.store.audit.sheets import tiles_of_sheet
from exine.runtime.store.database import Store
from exine.runtime.store.drums.drums import Drum
from exine.runtime.store.review.embeddings import is_among
from exine.runtime.store.tables import candidates


@dataclass(frozen=True)
class NextStep:
    audit_id: int
    grain_ids: list[int]
    """The tiles of `sheet`, or else all that is to be answered singly now."""
    sheet: AuditSheet | None
    last_sheet: AuditSheet | None
    """The last one that was looked over."""
    sheets: int
    drawn: int
    answered: int
    minutes_left: int
    """Without the whole fields."""
    half_widths: tuple[float, float]
    """See `relative_half_widths`."""


@dataclass(frozen=True)
class Findings:
    audit: Audit
    labels: dict[int, str]
    """The answer for each drawn candidate that has one, in the order of the questions."""
    checks: tuple[int, int]
    """The check tiles that were shown, and those that were tapped."""
    open_days_s: set[float]
    """The starts of the days that have candidates which were not drawn."""

    @property
    def counts(self) -> list[tuple[str, int]]:
        """How often each label was given, with the rejected last."""
        counts = Counter(self.labels.values()).most_common()
        return sorted(counts, key=lambda it: it[0] == NOT_POLLEN)


def audit_stage(store: Store, drum: Drum) -> NextStep | Findings | None:
    """The findings once no drawn candidate awaits its answer, and None before a draw."""
    with store.reading() as connection:
        answers = newest_answers(connection, drum)
        if answers is None:
            return None
        if answers.unanswered:
            return _next_step(connection, answers)
        return _findings(store, connection, drum, answers)


def findings(store: Store, drum: Drum) -> Findings:
    with store.reading() as connection:
        return _findings(store, connection, drum, current_answers(connection, drum, None))


def _next_step(connection: Connection, answers: AuditAnswers) -> NextStep:
    query = select(*candidates.c["id", "model_label", "score"])
    verdicts = {it[0]: it for it in connection.execute(query.where(is_among(answers.drawn)))}
    questions, open_sheets = answers.questions, answers.open_sheets
    sheet = None if questions else open_sheets[0]
    _, model_labels, scores = map(
        np.array, zip(*map(verdicts.__getitem__, answers.drawn), strict=True)
    )
    is_pollen = {it: answers.counted_as(name) != NOT_POLLEN for it, name in answers.labels.items()}
    on_open_sheets = {grain_id for it in open_sheets for grain_id in it.grains}
    is_known = answers.places_of(list(is_pollen)) < 0
    half_widths = relative_half_widths(
        np.bincount(answers.members["stratum"]),
        answers.strata_of(answers.drawn),
        expected_pollen(model_labels, scores),
        np.array([is_pollen.get(grain_id, np.nan) for grain_id in answers.drawn], float),
        int(np.compress(is_known, list(is_pollen.values())).sum()),
    )
    return NextStep(
        answers.id,
        tiles_of_sheet(answers, sheet, verdicts) if sheet else questions,
        sheet,
        next(filter(answers.is_looked_over, reversed(answers.sheets)), None),
        len(answers.sheets),
        len(answers.drawn),
        len(answers.drawn) - len(answers.unanswered),
        expected_minutes(len(set(answers.unanswered) - on_open_sheets), len(open_sheets), 0),
        half_widths,
    )


def _findings(store: Store, connection: Connection, drum: Drum, answers: AuditAnswers) -> Findings:
    undrawn = np.bincount(answers.member_days[answers.members["turn"] < 0])
    return Findings(
        audit_of(store, connection, drum, answers),
        {it: answers.labels[it] for it in answers.drawn if it in answers.labels},
        answers.checks,
        set(answers.day_starts_s[np.flatnonzero(undrawn)].tolist()),
    )
