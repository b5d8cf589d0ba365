"""Models that were taught from the reviews, and the renaming of stored grains by one of them."""

import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Row, bindparam, delete, exists, func, insert, select, update

from exine.core.errors import InputError
from exine.core.labels import NOT_POLLEN
from exine.runtime.store import journal
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import slide_by_id
from exine.runtime.store.journal import Signature
from exine.runtime.store.scans.rescans import scan_in_force
from exine.runtime.store.sites import IS_REAL_SITE
from exine.runtime.store.tables import (
    HAS_NO_CROPS,
    added_grains,
    appearances,
    candidates,
    drums,
    former_names,
    samples,
    scans,
    sites,
    slides,
    teachings,
)

Stage = Literal["taught", "applied", "taken back"]
ModelLabel = tuple[int, str, float]
"""A candidate's id, and the model's label and score for it."""

_IN_FORCE = scans.join(slides, (scans.c.slide_id == slides.c.id) & (scans.c.id == scan_in_force()))
_AT_REFERENCE_SITE = samples.c.site_id.in_(select(sites.c.id).where(~IS_REAL_SITE))
_REVIEWS = (
    select(*candidates.c["id", "person_label", "score"])
    .where(candidates.c.scan_id.in_(select(scan_in_force()).select_from(slides)))
    .where(candidates.c.person_label.is_not(None), ~candidates.c.replaced)
    .where(candidates.c.id.not_in(select(added_grains.c.candidate_id)))
    .where(candidates.c.id.not_in(select(appearances.c.candidate_id).where(HAS_NO_CROPS)))
)
_UNFINISHED = "unfinished_since_s"
_RENAME = update(candidates).where(candidates.c.id == bindparam("grain"))


@dataclass(frozen=True)
class Teaching:
    id: int
    identity: str
    base_identity: str | None
    """The model that was given the reviews. None is the shipped one."""
    former_identity: str | None
    """The model in use at the time, against which it was compared."""
    comparison: dict[str, Any]
    events: list[list[Any]]
    """Each stage, with who brought it about and when."""

    @property
    def stage(self) -> str:
        return str(self.events[-1][0])

    @property
    def unfinished_since_s(self) -> float | None:
        """The time from which an Apply that has not ended was to name slides anew."""
        return self.comparison.get(_UNFINISHED)


def list_teachings(store: Store) -> list[Teaching]:
    """All teachings, the newest first."""
    with store.reading() as connection:
        rows = connection.execute(select(teachings).order_by(teachings.c.id.desc()))
        return [Teaching(*row) for row in rows]


def add_teaching(store: Store, by: Signature, **values: Any) -> None:
    with store.writing() as connection:
        connection.execute(insert(teachings).values(events=[_event("taught", by)], **values))


def advance(store: Store, teaching: Teaching, stage: Stage, by: Signature) -> None:
    row = update(teachings).where(teachings.c.id == teaching.id)
    with store.writing() as connection:
        connection.execute(row.values(events=[*teaching.events, _event(stage, by)]))


def mark_unfinished(store: Store, teaching: Teaching, since_s: float | None) -> None:
    """Notes that an Apply has begun, or with None that it is over, so that it can be resumed."""
    row = update(teachings).where(teachings.c.id == teaching.id)
    with store.writing() as connection:
        connection.execute(row.values(comparison={**teaching.comparison, _UNFINISHED: since_s}))


def recent_candidates(store: Store, drum_count: int) -> dict[str, Sequence[Row[Any]]]:
    """The candidates with crops on each of the latest drums. Samples make up for too few drums."""
    name = func.coalesce(drums.c.name, slides.c.name)
    scanned = _IN_FORCE.outerjoin(drums).outerjoin(samples)
    latest = select(name, scans.c.id).select_from(scanned).where(scans.c.finished)
    latest = latest.where(slides.c.sample_id.is_(None) | ~_AT_REFERENCE_SITE)
    latest = latest.order_by(drums.c.start_s.desc().nulls_last(), samples.c.start_s.desc())
    found = select(*candidates.c["id", "model_label", "person_label", "score"]).join(appearances)
    found = found.where(~candidates.c.replaced, appearances.c.crop_count > 0)
    scan_ids: dict[str, list[int]] = {}
    with store.reading() as connection:
        for drum, scan_id in connection.execute(latest):
            scan_ids.setdefault(drum, []).append(scan_id)
        return {
            drum: connection.execute(
                found.where(candidates.c.scan_id.in_(ids)).order_by(candidates.c.id)
            ).all()
            for drum, ids in list(scan_ids.items())[:drum_count]
        }


def reviews(store: Store) -> Sequence[Row[Any]]:
    """Id, person's label, score and picture file of each reviewed grain in force; newest first."""
    query = _REVIEWS.join(appearances).add_columns(appearances.c.path)
    with store.reading() as connection:
        rows: Sequence[Any] = connection.execute(query.order_by(candidates.c.id.desc())).all()
        return rows


def review_counts(store: Store) -> dict[str, int]:
    """How many of `reviews` have each label, the commonest first."""
    label = candidates.c.person_label
    query = _REVIEWS.with_only_columns(label, func.count()).group_by(label)
    with store.reading() as connection:
        rows = connection.execute(query).all()
    counts: Counter[str] = Counter()
    for stored, count in rows:
        counts[store.taxa.label(stored)] += count
    return dict(counts.most_common())


def unreviewed_rejects(store: Store, most: int = 400) -> list[int]:
    """The ids of a repeatable sample of the newest rejects that nobody labelled, with pictures."""
    query = (
        select(candidates.c.id, appearances.c.path)
        .select_from(_IN_FORCE.join(candidates).join(appearances))
        .where(candidates.c.model_label == NOT_POLLEN, candidates.c.person_label.is_(None))
        .where(~candidates.c.replaced, appearances.c.crop_count > 0)
        # A reference slide's rejects are often grains that the model does not know yet.
        .where(~exists().where(samples.c.id == slides.c.sample_id, _AT_REFERENCE_SITE))
    )
    with store.reading() as connection:
        rows = connection.execute(query.order_by(candidates.c.id.desc()).limit(100 * most)).all()
    kept = {path for path in {row.path for row in rows} if (store.data_dir / path).exists()}
    ids = [row.id for row in rows if row.path in kept]
    return sorted(random.Random(0).sample(ids, min(most, len(ids))))


def scans_to_rename(store: Store, identity: str, since_s: float) -> list[int]:
    """Finished scans in force by another model, of air sampled after `since_s`; latest first."""
    end_s = func.coalesce(drums.c.stop_s, samples.c.end_s)
    query = select(scans.c.id).select_from(_IN_FORCE.outerjoin(drums).outerjoin(samples))
    query = query.where(scans.c.finished, scans.c.model_identity != identity, end_s > since_s)
    with store.reading() as connection:
        return list(connection.scalars(query.order_by(end_s.desc(), scans.c.id.desc())))


def proposed_candidates(store: Store, scan_id: int) -> list[int]:
    """The ids of a scan's candidates, without those that people added and no model has seen."""
    query = select(candidates.c.id).join(appearances).where(candidates.c.scan_id == scan_id)
    with store.reading() as connection:
        return list(connection.scalars(query.where(~candidates.c.replaced)))


def rename_scan(
    store: Store,
    teaching: Teaching,
    scan_id: int,
    taxa: Sequence[str],
    verdicts: Sequence[ModelLabel],
    by: Signature,
) -> None:
    """Replaces a scan's model labels, and keeps the former ones. A person's still overrides."""
    held = select(*candidates.c["id", "model_label", "score"]).filter_by(scan_id=scan_id)
    with store.writing() as connection:
        scan = connection.execute(
            select(*scans.c["model_identity", "taxa"]).where(scans.c.id == scan_id)
        ).one()
        former = {**scan._asdict(), "verdicts": [*map(list, connection.execute(held))]}
        kept = insert(former_names).prefix_with("OR IGNORE")
        connection.execute(kept.values(teaching_id=teaching.id, scan_id=scan_id, **former))
        _write_model_labels(connection, scan_id, teaching.identity, taxa, verdicts, by)


def renamed_scans(store: Store, teaching: Teaching) -> list[int]:
    query = select(former_names.c.scan_id).filter_by(teaching_id=teaching.id)
    with store.reading() as connection:
        return list(connection.scalars(query))


def restore_scan(store: Store, teaching: Teaching, scan_id: int, by: Signature) -> None:
    key = {"teaching_id": teaching.id, "scan_id": scan_id}
    with store.writing() as connection:
        former = connection.execute(select(former_names).filter_by(**key)).first()
        if former is None:
            raise InputError("That teaching is being taken back already.")
        _write_model_labels(
            connection, scan_id, former.model_identity, former.taxa, former.verdicts, by
        )
        connection.execute(delete(former_names).filter_by(**key))


def _write_model_labels(
    connection: Connection,
    scan_id: int,
    identity: str,
    taxa: Sequence[str],
    verdicts: Sequence[ModelLabel],
    by: Signature,
) -> None:
    if rows := [{"grain": grain, "model_label": it, "score": p} for grain, it, p in verdicts]:
        connection.execute(_RENAME, rows)
    changes = journal.apply_changes(
        connection, scans, scan_id, {"model_identity": identity, "taxa": list(taxa)}
    )
    slide_id = connection.execute(select(scans.c.slide_id).filter_by(id=scan_id)).scalar_one()
    slide = slide_by_id(connection, slide_id)
    journal.log(connection, slide.site.id, by, "rename", f"grains of slide {slide.name}", changes)


def _event(stage: Stage, by: Signature) -> list[Any]:
    return [stage, by.name, int(time.time())]
