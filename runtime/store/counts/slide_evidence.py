"""Loads what is known of one slide: a person's count, or else its scan and audit."""

import json
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, bindparam, case, func, literal_column, select

from exine.core.arrays import Floats
from exine.core.labels import NOT_POLLEN, UNIDENTIFIED
from exine.runtime.counts.evidence import SlideEvidence, UnlabelledCandidates
from exine.runtime.store.audit.answers import AuditAnswersCache
from exine.runtime.store.counts.manual import manual_evidence
from exine.runtime.store.counts.readers import MACHINE, ReaderChoice
from exine.runtime.store.drums.slides import Slide
from exine.runtime.store.engine import taxa_of
from exine.runtime.store.scans.recording import RECT_TYPE
from exine.runtime.store.scans.rescans import IN_FORCE_FOR_SLIDE
from exine.runtime.store.tables import IS_GRAIN, LABEL, candidates, fields, scans

_OF_SCAN = fields.c.scan_id == scans.c.id
_NUMBERS = select(func.json_group_array(fields.c.number)).where(_OF_SCAN)
_RECORDED_BYTES = select(func.count() * 4 * RECT_TYPE.itemsize).where(_OF_SCAN).scalar_subquery()
HAS_UNCHECKED_EDGES = func.json_extract(scans.c.settings_json, "$.is_confirmed").is_(False)
_ANY_SCAN = select(
    *scans.c["id", "pattern", "taxa", "field_rects", "is_simulated", "finished"],
    HAS_UNCHECKED_EDGES.label("has_unchecked_edges"),
    # NULL stands for every field.
    case((func.length(scans.c.field_rects) > _RECORDED_BYTES, _NUMBERS.scalar_subquery())).label(
        "recorded"
    ),
    _NUMBERS.where(fields.c.unreadable_because.is_not(None)).label("unreadable"),
    _NUMBERS.where(fields.c.is_crowded.is_(True)).label("crowded"),
    select(func.json_group_array(func.json_array(*fields.c["number", "read_share", "lit_share"])))
    .where(_OF_SCAN, fields.c.read_share < literal_column("1"))
    .label("partial"),
)
_SCAN = _ANY_SCAN.where(IN_FORCE_FOR_SLIDE)
_NEWEST_SCAN = _ANY_SCAN.where(scans.c.slide_id == bindparam("slide")).order_by(scans.c.id.desc())

_CANDIDATES = select(
    LABEL, *candidates.c["person_label", "x_mm", "y_mm", "owner_field", "id"]
).where(candidates.c.scan_id == bindparam("scan"), ~candidates.c.replaced)
_ROW = np.dtype(
    {
        "names": ["label", "is_labelled", "x_mm", "y_mm", "owner_field", "id"],
        "formats": [object, bool, float, float, np.intp, np.int64],
    }
)
_GRAINS = _CANDIDATES.where(IS_GRAIN)
_ANY_LABELLED = _CANDIDATES.where(candidates.c.person_label.is_not(None)).limit(1)


class CandidateColumns(NamedTuple):
    """Candidates, as columns."""

    labels: NDArray[np.str_]
    is_labelled: NDArray[np.bool_]
    """Whether the label is a person's."""
    centres_mm: Floats
    owner_fields: NDArray[np.intp]
    ids: NDArray[np.int64]

    @classmethod
    def of(cls, rows: Sequence[tuple[Any, ...]]) -> "CandidateColumns":
        table = np.array(rows, _ROW)
        centres_mm = np.column_stack([table["x_mm"], table["y_mm"]])
        labels = np.array(table["label"].tolist(), str)
        return cls(labels, table["is_labelled"], centres_mm, table["owner_field"], table["id"])

    def relabelled(self, label_of: Callable[[str], str]) -> "CandidateColumns":
        changes = {it: new for it in set(self.labels.tolist()) if (new := label_of(it)) != it}
        if not changes:
            return self
        return self._replace(labels=np.array([changes.get(it, it) for it in self.labels.tolist()]))

    def where(self, is_kept: NDArray[np.bool_]) -> "CandidateColumns":
        return CandidateColumns._make(np.compress(is_kept, column, axis=0) for column in self)


class ScannedArea(NamedTuple):
    scan: Any
    """The scan's row in `scans`."""
    rects: Floats
    is_read: NDArray[np.bool_]
    is_unreadable: NDArray[np.bool_]

    @property
    def read_mm2(self) -> float:
        return float(self.field_areas_mm2[self.is_read].sum())

    @property
    def crowded_fields(self) -> list[int]:
        return list(json.loads(self.scan.crowded))

    @property
    def shares(self) -> Floats:
        """2 x fields: how much of each was read, and how much was lit."""
        shares = np.ones((2, len(self.rects)))
        for number, *own in json.loads(self.scan.partial):
            shares[:, number] = own
        return shares

    @property
    def field_areas_mm2(self) -> Floats:
        """Of each field, what counts if it was read."""
        return np.asarray((self.rects[:, 2:] - self.rects[:, :2]).prod(axis=1) * self.shares[0])

    def evidence(self, grains: CandidateColumns, **more: Any) -> SlideEvidence:
        labels, centres_mm = grains.labels, grains.centres_mm
        read_shares, lit_shares = self.shares
        return SlideEvidence(
            self.scan.pattern,
            *self[1:],
            {it: centres_mm.compress(labels == it, axis=0) for it in sorted(set(labels.tolist()))},
            centres_mm.compress(~grains.is_labelled, axis=0),
            is_simulated=self.scan.is_simulated,
            has_unchecked_edges=self.scan.has_unchecked_edges,
            crowded_fields=self.crowded_fields,
            read_shares=read_shares,
            lit_shares=lit_shares,
            **more,
        )


def scanned_area(
    connection: Connection, slide: Slide, *, newest: bool = False
) -> ScannedArea | None:
    """The fields of the slide's scan in force, or of its newest scan."""
    scan = connection.execute(_NEWEST_SCAN if newest else _SCAN, {"slide": slide.id}).first()
    if scan is None:
        return None
    rects = np.frombuffer(scan.field_rects, RECT_TYPE).reshape(-1, 4)
    is_unreadable = _mask(scan.unreadable, len(rects))
    is_read = _mask(scan.recorded, len(rects)) & ~is_unreadable
    return ScannedArea(scan, rects, is_read, is_unreadable)


def load_slide_evidence(
    audits: AuditAnswersCache, slide: Slide, choice: ReaderChoice | None = None
) -> tuple[SlideEvidence | None, SlideEvidence | None]:
    """The pollen and the spores. A count of spores alone leaves the pollen to the scan."""
    if choice is not None and choice.reader == MACHINE:
        return _of_scan(audits, slide), None
    pollen, spores = manual_evidence(audits.connection, slide, choice)
    return pollen or (None if choice else _of_scan(audits, slide)), spores


def _of_scan(audits: AuditAnswersCache, slide: Slide) -> SlideEvidence | None:
    connection = audits.connection
    area = scanned_area(connection, slide)
    if area is None:
        return None
    audit, of_scan = audits.in_force(area.scan.id), {"scan": area.scan.id}
    # The driver's plain tuples, since ten years hold millions.
    with connection.execute(_GRAINS, of_scan) as result:
        found = CandidateColumns.of(result.cursor.fetchall())
    counted_as = taxa_of(connection).pollen_label
    found = found.relabelled(counted_as)
    found = found.where(area.is_read[found.owner_fields] & (found.labels != NOT_POLLEN))
    of_model = set(map(counted_as, area.scan.taxa)) - {NOT_POLLEN, UNIDENTIFIED}
    known_taxa = _known_taxa(of_model, found.labels, found.is_labelled)
    if audit is None:
        is_reviewed = bool(
            found.is_labelled.all()
            and (len(found.ids) or connection.execute(_ANY_LABELLED, of_scan).first())
        )
        return area.evidence(found, known_taxa=known_taxa, is_reviewed=is_reviewed)
    points, is_estimated = audit.unlabelled_of(area.scan.id, found.ids)
    return area.evidence(
        found.where(~is_estimated),
        known_taxa=known_taxa,
        unlabelled=UnlabelledCandidates(audit.correction, points),
    )


def _known_taxa(
    of_model: Collection[str], labels: NDArray[np.str_], is_labelled: NDArray[np.bool_]
) -> frozenset[str] | None:
    """A grain left unidentified may be of any taxon that neither model nor person has named."""
    if not (len(labels) and is_labelled.all()):
        return frozenset(of_model)
    if UNIDENTIFIED not in labels:
        return None
    return frozenset([*of_model, *labels[labels != UNIDENTIFIED].tolist()])


def _mask(numbers_json: str | None, size: int) -> NDArray[np.bool_]:
    mask = np.zeros(size, bool)
    mask[slice(None) if numbers_json is None else json.loads(numbers_json)] = True
    return mask
