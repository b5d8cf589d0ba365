"""Reads audits back: how far each has got, and the correction that its answers give."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sqlalchemy import BindParameter, Connection, bindparam, select

from exine.core.arrays import Floats
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.runtime.counts.audit_estimate import Correction, Misses, correction, day_numbers
from exine.runtime.counts.audit_sheets import SheetCounts
from exine.runtime.counts.audit_taxa import AnswerCounts
from exine.runtime.counts.tape import Piece
from exine.runtime.store.drums.slides import slides_where
from exine.runtime.store.engine import taxa_of
from exine.runtime.store.scans.rescans import scan_in_force
from exine.runtime.store.tables import (
    added_grains,
    audit_scans,
    audit_sheets,
    candidates,
    field_checks,
    journal,
    scans,
    slides,
)

MEMBER = np.dtype([("id", "<i8"), ("stratum", "<i4"), ("turn", "<i4")])
"""`turn` is the place in the order of questions, or -1 for a candidate that was not drawn."""
CENTRE = np.dtype(("<f8", 2))

_IN_FORCE = (
    select(audit_scans, scans.c.slide_id)
    .select_from(audit_scans.join(scans).join(slides))
    .where(audit_scans.c.audit_id == bindparam("audit"), scans.c.id == scan_in_force())
    .order_by(audit_scans.c.scan_id)
)
_SCANS: BindParameter[list[int]] = bindparam("scans", expanding=True)
_LABELLED = (
    select(*candidates.c["id", "person_label", "scan_id", "owner_field", "x_mm"], added_grains)
    .select_from(candidates.outerjoin(added_grains))
    .where(candidates.c.scan_id.in_(_SCANS), candidates.c.person_label.is_not(None))
    .where(~candidates.c.replaced)
)
_SHEETS = (
    select(*audit_sheets.c["number", "label", "grains", "passed", "checks_shown", "checks_found"])
    .where(audit_sheets.c.audit_id == bindparam("audit"))
    .order_by(audit_sheets.c.number)
)
_DETAILS = select(journal.c.details).where(journal.c.id == bindparam("audit"))
_CHECKED = select(*field_checks.c["scan_id", "number"]).where(field_checks.c.scan_id.in_(_SCANS))
_AUDITS = select(audit_scans.c.audit_id).where(audit_scans.c.scan_id == bindparam("scan"))


class AuditSheet(NamedTuple):
    number: int
    label: str
    """What the model called every tile."""
    grains: list[int]
    passed: list[int] | None
    """Those that got the label because they were not tapped. None until it is looked over."""
    checks_shown: int
    checks_found: int


class AuditAnswers:
    """One audit's draw and answers, read once from the store by the thread that asks for them.

    Slides that were scanned again are left out: the rest is still a random sample.
    """

    def __init__(self, connection: Connection, audit_id: int) -> None:
        parts = connection.execute(_IN_FORCE, {"audit": audit_id}).all()
        self._connection, self.id = connection, audit_id
        self.counted_as = taxa_of(connection).pollen_label
        self.parts = {part.scan_id: part for part in parts}
        self.scan_ids = list(self.parts)
        self.members = members = np.frombuffer(b"".join(it.members for it in parts), MEMBER)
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

    @cached_property
    def sheets(self) -> list[AuditSheet]:
        drawn, rows = set(self.drawn), self._connection.execute(_SHEETS, {"audit": self.id})
        sheets = (AuditSheet(*row) for row in rows)
        return [
            sheet._replace(
                grains=[it for it in sheet.grains if it in drawn],
                passed=sheet.passed and [it for it in sheet.passed if it in drawn],
            )
            for sheet in sheets
        ]

    @cached_property
    def singles(self) -> list[int]:
        """The drawn candidates that are on no sheet."""
        on_sheets = {grain_id for sheet in self.sheets for grain_id in sheet.grains}
        return [grain_id for grain_id in self.drawn if grain_id not in on_sheets]

    def is_looked_over(self, sheet: AuditSheet) -> bool:
        """A sheet whose labels were all undone has to be looked over again."""
        return sheet.passed == [] or any(it in self.labels for it in sheet.passed or ())

    @cached_property
    def open_sheets(self) -> list[AuditSheet]:
        to_look_over = (sheet for sheet in self.sheets if not self.is_looked_over(sheet))
        return [it for it in to_look_over if not self.labels.keys() >= set(it.grains)]

    @property
    def questions(self) -> list[int]:
        """What is to be answered singly now. The tapped tiles come after the last sheet."""
        singles = [grain_id for grain_id in self.singles if grain_id not in self.labels]
        return singles if singles or self.open_sheets else self.unanswered

    @property
    def checks(self) -> tuple[int, int]:
        """How many check tiles were shown, and how many of them were tapped."""
        done = list(filter(self.is_looked_over, self.sheets))
        return sum(it.checks_shown for it in done), sum(it.checks_found for it in done)

    @cached_property
    def _by_id(self) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        ids = np.ascontiguousarray(self.members["id"])
        return ids, ids.argsort(kind="stable")

    def places_of(self, grain_ids: ArrayLike) -> NDArray[np.intp]:
        """Each candidate's place in `members`, or -1 if it had a label or did not exist then."""
        (ids, order), wanted = self._by_id, np.asarray(grain_ids, np.int64)
        if not len(ids):
            return np.full(len(wanted), -1)
        found = order.take(ids.searchsorted(wanted, sorter=order), mode="clip")
        return np.where(ids[found] == wanted, found, -1)

    def strata_of(self, grain_ids: ArrayLike) -> NDArray[np.int32]:
        """Each candidate's stratum, or -1 if it is no member."""
        places = self.places_of(grain_ids)
        strata = np.full(len(places), -1, np.int32)
        strata[places >= 0] = self.members["stratum"][places[places >= 0]]
        return strata

    def unlabelled_of(
        self, scan_id: int, grain_ids: NDArray[np.int64]
    ) -> tuple[Floats, NDArray[np.bool_]]:
        """The scan's members whose grains are estimated, as in UnlabelledCandidates, and which of
        `grain_ids`, the scan's pollen without the audit, are among them."""
        part = self.parts[scan_id]
        members = np.frombuffer(part.members, MEMBER)
        ids, strata = members["id"], members["stratum"]
        is_among = partial(np.isin, kind="table")  # A scan's ids lie close together.
        is_estimated = self.correction.is_measured[strata] & ~is_among(
            ids, np.array(list(self.labels), np.int64)
        )
        points = np.column_stack([_centres_mm(part), strata, is_among(ids, grain_ids)])
        return points.compress(is_estimated, axis=0), is_among(grain_ids, ids[is_estimated])

    @cached_property
    def correction(self) -> Correction:
        counted_as = {it: self.counted_as(it) for it in set(self.labels.values())}
        taxa = sorted({*counted_as.values(), UNIDENTIFIED} - {NOT_POLLEN})
        column_of = {label: column for column, label in enumerate([NOT_POLLEN, *taxa])}
        ids = np.array(list(self.labels), np.int64)
        columns = np.array([column_of[counted_as[it]] for it in self.labels.values()], np.intp)
        day_starts_s, pieces = self._days_and_pieces
        scan_ids, x_mm = np.array([(row[2], row[4]) for row in self._labelled]).reshape(-1, 2).T
        times_s = np.zeros(len(x_mm))
        for scan_id, piece in pieces.items():
            times_s[scan_ids == scan_id] = piece.time_s(x_mm[scan_ids == scan_id])
        strata, days = self.strata_of(ids), day_numbers(day_starts_s, times_s)
        shape = int(self.members["stratum"].max(initial=0)) + 1, len(day_starts_s)
        cells = self.members["stratum"] * shape[1] + self.member_days
        sizes = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape).astype(float)
        drawn, seen = np.zeros((2, *shape, len(column_of)))
        for table, which in ((drawn, np.isin(ids, self.drawn)), (seen, strata >= 0)):
            np.add.at(table, (strata[which], days[which], columns[which]), 1)
        done = list(filter(self.is_looked_over, self.sheets))
        labelled, passed = np.zeros((2, *drawn.shape[1:]))
        np.add.at(labelled, (days, columns), 1)
        is_passed = np.isin(ids, [grain_id for it in done for grain_id in it.passed or ()])
        np.add.at(passed, (days[is_passed], columns[is_passed]), 1)
        model_labels = list(map(self.counted_as, self.model_labels(len(sizes))))
        tiles = [grain_id for sheet in done for grain_id in sheet.grains]
        is_on_sheets = np.isin(np.arange(len(sizes)), self.strata_of(tiles))
        is_rejected = np.array(model_labels) == NOT_POLLEN
        kinds = is_on_sheets & is_rejected, is_on_sheets & ~is_rejected
        sheets = SheetCounts(*kinds, passed[:, 1:], *self.checks)
        answers = AnswerCounts(sizes, drawn, seen, model_labels, sheets)
        return correction(taxa, day_starts_s, answers, labelled[:, 1:], self._misses(taxa))

    @property
    def day_starts_s(self) -> Floats:
        return self._days_and_pieces[0]

    @cached_property
    def member_days(self) -> NDArray[np.intp]:
        """For each member, the number of its day in `day_starts_s`."""
        day_starts_s, pieces = self._days_and_pieces
        times_s = (pieces[it].time_s(_centres_mm(part)[:, 0]) for it, part in self.parts.items())
        return np.concatenate([day_numbers(day_starts_s, of_slide) for of_slide in times_s])

    @cached_property
    def _days_and_pieces(self) -> tuple[Floats, dict[int, Piece]]:
        """The starts of the site's days, and each scan's piece of tape."""
        scan_of = {part.slide_id: scan_id for scan_id, part in self.parts.items()}
        mounted = slides_where(self._connection, slides.c.id.in_(scan_of))
        clock = mounted[0].site.clock
        first_day, last_day = map(clock.day_of, (mounted[0].span.start_s, mounted[-1].span.end_s))
        pieces = {scan_of[slide.id]: slide.piece for slide in mounted if slide.piece}
        return clock.edges_s(first_day, last_day, 24)[:-1], pieces

    def model_labels(self, strata: int) -> list[str]:
        """What the model called each stratum at the draw. exine 0.1.0 did not store that."""
        details = self._connection.execute(_DETAILS, {"audit": self.id}).scalar_one()
        labels = sorted(Counter(details.get("strata", {})).elements())
        return labels[:strata] or [""] * strata

    def _misses(self, taxa: list[str]) -> Misses | None:
        if not self.covers_misses:
            return None
        added = [row for row in self._labelled if row.candidate_id is not None]
        marks = [(it.scan_id, it.owner_field, self.counted_as(it.person_label)) for it in added]
        by_field, by_taxon = Counter(marks), Counter(label for *_, label in marks)
        return Misses(
            np.array([[by_field[(*at, taxon)] for taxon in taxa] for at in self.fields_mm2], float),
            np.array([by_taxon[taxon] for taxon in taxa], float),
            sum(self.fields_mm2.values()),
            self._read_mm2,
        )


def _centres_mm(part: Any) -> Floats:
    return np.frombuffer(part.centres_mm, CENTRE)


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
