"""Reads audits back: how far each has got, and the correction that its answers give."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import BindParameter, Connection, bindparam, select

from exine.core.arrays import Floats
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.runtime.counts.audit_estimate import Correction, Misses, correction, day_numbers
from exine.runtime.counts.audit_taxa import AnswerCounts
from exine.runtime.store.drums.slides import slides_where
from exine.runtime.store.scans.rescans import scan_in_force
from exine.runtime.store.tables import (
    added_grains,
    audit_scans,
    candidates,
    field_checks,
    journal,
    scans,
    slides,
)

MEMBER = np.dtype([("id", "<i8"), ("stratum", "<i4"), ("turn", "<i4")])
"""`turn` is the place in the order of questions, or -1 for a candidate that was not drawn."""

_IN_FORCE = (
    select(audit_scans, scans.c.slide_id)
    .select_from(audit_scans.join(scans).join(slides))
    .where(audit_scans.c.audit_id == bindparam("audit"), scans.c.id == scan_in_force())
)
_SCANS: BindParameter[list[int]] = bindparam("scans", expanding=True)
_LABELLED = (
    select(*candidates.c["id", "person_label", "scan_id", "owner_field"], added_grains)
    .select_from(candidates.outerjoin(added_grains))
    .where(candidates.c.scan_id.in_(_SCANS), candidates.c.person_label.is_not(None))
    .where(~candidates.c.replaced)
)
_PLACES = select(*candidates.c["id", "x_mm"]).where(candidates.c.scan_id == bindparam("scan"))
_PLACE = np.dtype([("id", np.int64), ("x_mm", float)])
_DETAILS = select(journal.c.details).where(journal.c.id == bindparam("audit"))
_CHECKED = select(*field_checks.c["scan_id", "number"]).where(field_checks.c.scan_id.in_(_SCANS))
_AUDITS = select(audit_scans.c.audit_id).where(audit_scans.c.scan_id == bindparam("scan"))


class AuditAnswers:
    """One audit's draw and answers, read once from the store by the thread that asks for them.

    Slides that were scanned again are left out: the rest is still a random sample.
    """

    def __init__(self, connection: Connection, audit_id: int) -> None:
        parts = connection.execute(_IN_FORCE, {"audit": audit_id}).all()
        self._connection, self._audit_id = connection, audit_id
        self._slide_of_scan = {part.scan_id: part.slide_id for part in parts}
        self.scan_ids = [part.scan_id for part in parts]
        members = np.frombuffer(b"".join(part.members for part in parts), MEMBER)
        self.members = members[members["id"].argsort()]
        drawn = members[members["turn"] >= 0]
        self.drawn: list[int] = drawn["id"][drawn["turn"].argsort()].tolist()
        self._read_mm2 = sum(part.read_mm2 for part in parts)
        self.fields_mm2 = {(it.scan_id, number): mm2 for it in parts for number, mm2 in it.fields}
        self._labelled = connection.execute(_LABELLED, {"scans": self.scan_ids}).all()
        self.labels: dict[int, str] = {row[0]: row[1] for row in self._labelled}
        checked = set(map(tuple, connection.execute(_CHECKED, {"scans": self.scan_ids})))
        self.unanswered = [grain_id for grain_id in self.drawn if grain_id not in self.labels]
        self.unchecked = [each for each in self.fields_mm2 if each not in checked]
        self.covers_misses = bool(self.fields_mm2) and not self.unchecked

    @property
    def is_answered(self) -> bool:
        """Whether every question has an answer. A part is biased: hard ones are left for later."""
        return not self.unanswered if self.drawn else self.covers_misses

    def strata_of(self, grain_ids: NDArray[np.int64]) -> NDArray[np.int32]:
        """Each candidate's stratum, or -1 if it had a label or did not exist at the draw."""
        ids, strata = np.append(self.members["id"], -1), np.append(self.members["stratum"], -1)
        places = ids[:-1].searchsorted(grain_ids)
        return np.where(ids[places] == grain_ids, strata[places], -1)

    @cached_property
    def correction(self) -> Correction:
        taxa = sorted({*self.labels.values(), UNIDENTIFIED} - {NOT_POLLEN})
        column_of = {label: column for column, label in enumerate([NOT_POLLEN, *taxa])}
        ids = np.array(list(self.labels), np.int64)
        columns = np.array([column_of[label] for label in self.labels.values()], np.intp)
        day_starts_s, all_ids, all_days = self._days()
        strata, days = self.strata_of(ids), all_days[all_ids.searchsorted(ids)]
        sizes = np.zeros((self.members["stratum"].max(initial=0) + 1, len(day_starts_s)))
        member_days = all_days[all_ids.searchsorted(self.members["id"])]
        np.add.at(sizes, (self.members["stratum"], member_days), 1)
        drawn, seen = np.zeros((2, *sizes.shape, len(column_of)))
        for table, which in ((drawn, np.isin(ids, self.drawn)), (seen, strata >= 0)):
            np.add.at(table, (strata[which], days[which], columns[which]), 1)
        labelled = np.zeros(drawn.shape[1:])
        np.add.at(labelled, (days, columns), 1)
        answers = AnswerCounts(sizes, drawn, seen, self._model_labels(len(sizes)))
        return correction(taxa, day_starts_s, answers, labelled[:, 1:], self._misses(taxa))

    def _days(self) -> tuple[Floats, NDArray[np.int64], NDArray[np.intp]]:
        """The starts of the site's days, the candidates' ids in order, and each one's day."""
        mounted = slides_where(self._connection, slides.c.id.in_(self._slide_of_scan.values()))
        pieces, clock = {slide.id: slide.piece for slide in mounted}, mounted[0].site.clock
        first_day, last_day = map(clock.day_of, (mounted[0].span.start_s, mounted[-1].span.end_s))
        day_starts_s = clock.edges_s(first_day, last_day, 24)[:-1]
        ids, times_s = [], []
        for scan_id, slide_id in self._slide_of_scan.items():
            with self._connection.execute(_PLACES, {"scan": scan_id}) as result:
                places = np.array(result.cursor.fetchall(), _PLACE)
            piece = pieces[slide_id]
            assert piece is not None
            ids.append(places["id"])
            times_s.append(piece.time_s(places["x_mm"]))
        all_ids, days = np.concatenate(ids), day_numbers(day_starts_s, np.concatenate(times_s))
        order = all_ids.argsort()
        return day_starts_s, all_ids[order], days[order]

    def _model_labels(self, strata: int) -> list[str]:
        """What the model called each stratum at the draw. exine 0.1.0 did not store that."""
        details = self._connection.execute(_DETAILS, {"audit": self._audit_id}).scalar_one()
        labels = sorted(Counter(details.get("strata", {})).elements())
        return labels[:strata] or [""] * strata

    def _misses(self, taxa: list[str]) -> Misses | None:
        if not self.covers_misses:
            return None
        added = [row for row in self._labelled if row.candidate_id is not None]
        by_field = Counter((row.scan_id, row.owner_field, row.person_label) for row in added)
        by_taxon = Counter(row.person_label for row in added)
        return Misses(
            np.array([[by_field[(*at, taxon)] for taxon in taxa] for at in self.fields_mm2], float),
            np.array([by_taxon[taxon] for taxon in taxa], float),
            sum(self.fields_mm2.values()),
            self._read_mm2,
        )


@dataclass
class AuditAnswersCache:
    """Reads each audit once, for all its slides."""

    connection: Connection
    _read: dict[int, AuditAnswers] = field(default_factory=dict)

    def in_force(self, scan_id: int) -> AuditAnswers | None:
        """The scan's newest audit that has all its answers."""
        for audit_id in sorted(self.connection.scalars(_AUDITS, {"scan": scan_id}), reverse=True):
            if audit_id not in self._read:
                self._read[audit_id] = AuditAnswers(self.connection, audit_id)
            if self._read[audit_id].is_answered:
                return self._read[audit_id]
        return None
