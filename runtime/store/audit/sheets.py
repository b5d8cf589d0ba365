"""Stores what a person saw on an audit's sheets, and chooses their check tiles."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row, update

from exine.core.errors import InputError
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.runtime.store.audit.answers import AuditAnswers, AuditSheet
from exine.runtime.store.audit.audits import current_answers
from exine.runtime.store.database import Store
from exine.runtime.store.drums.drums import drum_by_name
from exine.runtime.store.journal import UNEXPLAINED, Signature
from exine.runtime.store.review.decisions import write_labels
from exine.runtime.store.tables import audit_sheets

_MOST_CHECKS = 2


def tiles_of_sheet(
    answers: AuditAnswers, sheet: AuditSheet, verdicts: Mapping[int, Row[Any]]
) -> list[int]:
    """The sheet's unlabelled candidates, with check tiles at places that a reload does not change.

    The check tiles are the exceptions that the model found most like the sheet's other tiles.
    """

    def unlikeness(grain_id: int) -> tuple[bool, float]:
        model_label, score = verdicts[grain_id].model_label, verdicts[grain_id].score
        return model_label != sheet.label, score if sheet.label == NOT_POLLEN else -score

    known = sorted(_known_exceptions(answers, sheet), key=unlikeness)
    earlier = sum(it.label == sheet.label for it in answers.sheets[: sheet.number])
    random = np.random.default_rng([sheet.number, *sheet.grains])
    # Their number varies, so that finding one is no reason to stop looking.
    count = min(int(random.integers(_MOST_CHECKS + 1)), len(known))
    checks = [known[(_MOST_CHECKS * earlier + turn) % len(known)] for turn in range(count)]
    tiles = [grain_id for grain_id in sheet.grains if grain_id not in answers.labels]
    return list(random.permutation(tiles + checks).tolist())


def answer_sheet(
    store: Store,
    drum: str,
    audit_id: int,
    number: int,
    shown: Sequence[int],
    tapped: Sequence[int],
    *,
    by: Signature = UNEXPLAINED,
) -> None:
    """Gives the sheet's label to the tiles that were not tapped. The others become questions."""
    with store.writing() as connection:
        answers, sheet = _find(connection, drum, audit_id, number)
        if set(shown).isdisjoint(sheet.grains):
            raise InputError("Those tiles are not this sheet's. Load the page again.")
        if answers.is_looked_over(sheet):
            if set(tapped).isdisjoint(sheet.passed or ()):
                return  # The same was sent twice.
            raise InputError("This sheet was answered otherwise meanwhile. Load the page again.")
        untapped = set(shown) - set(tapped)
        passed = [it for it in sheet.grains if it in untapped and it not in answers.labels]
        label = write_labels(connection, passed, sheet.label, by) if passed else sheet.label
        checks = set(shown).intersection(_known_exceptions(answers, sheet))
        found = {"checks_shown": len(checks), "checks_found": len(checks - untapped)}
        _update(connection, audit_id, number, label=label, passed=passed, **found)


def reopen_sheet(
    store: Store, drum: str, audit_id: int, number: int, *, by: Signature = UNEXPLAINED
) -> None:
    """Takes back the labels that a sheet gave, except those that were changed since."""
    with store.writing() as connection:
        answers, sheet = _find(connection, drum, audit_id, number)
        if given := [it for it in sheet.passed or () if answers.labels.get(it) == sheet.label]:
            write_labels(connection, given, None, by)
        _update(connection, audit_id, number, passed=None)


def _known_exceptions(answers: AuditAnswers, sheet: AuditSheet) -> list[int]:
    # An unidentified grain may well be of a sheet's taxon.
    own = answers.counted_as(sheet.label)
    alike = {own, own if own == NOT_POLLEN else UNIDENTIFIED}
    answered = [grain_id for grain_id in answers.singles if grain_id in answers.labels]
    return [it for it in answered if answers.counted_as(answers.labels[it]) not in alike]


def _find(
    connection: Connection, drum: str, audit_id: int, number: int
) -> tuple[AuditAnswers, AuditSheet]:
    answers = current_answers(connection, drum_by_name(connection, drum), audit_id)
    if not 0 <= number < len(answers.sheets):
        raise InputError(f"The audit of {drum} has no sheet {number + 1}.")
    return answers, answers.sheets[number]


def _update(connection: Connection, audit_id: int, number: int, **values: object) -> None:
    is_it = (audit_sheets.c.audit_id == audit_id) & (audit_sheets.c.number == number)
    connection.execute(update(audit_sheets).where(is_it).values(values))
