"""A site's values as one array a week, which the store keeps until a fact behind it changes."""

import json
import threading
from collections.abc import Iterator, Sequence, Set
from datetime import date, timedelta
from functools import cache
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exine.core.labels import TOTAL_SPORES
from exine.runtime.counts.evidence import Evidence
from exine.runtime.counts.intervals import series_table
from exine.runtime.counts.statuses import ANY_OTHER_TAXON, BASES, NOTES, STATUSES, TOTAL, Step
from exine.runtime.counts.tape import Span
from exine.runtime.counts.values import EXAMINED, NOT_LOOKED_FOR, IntervalValues, Series
from exine.runtime.store.counts import derived
from exine.runtime.store.counts.evidence import load_evidence
from exine.runtime.store.counts.readers import ReaderChoice
from exine.runtime.store.database import Store
from exine.runtime.store.sites import Site

CELL = np.dtype(
    [
        *((name, "<f8") for name in ("value", "low", "high")),
        ("air_m3", "<f4"),
        ("status", "u1"),  # Its place in STATUSES.
        ("basis", "u1"),  # In BASES.
        ("notes", np.min_scalar_type(2 ** len(NOTES) - 1)),  # A bit for each of NOTES.
    ]
)
_WEEKS_AT_ONCE = 26
_EXAMINED_CODES = list(map(STATUSES.index, EXAMINED))
# A page and the background often want the same weeks, and the later one then finds them done.
# There is a lock for each run, so that a page that wants other weeks does not wait.
_LOCKS: dict[tuple[int, str, Span], threading.Lock] = {}


class Week(NamedTuple):
    taxa: list[str]
    relatives: list[str]
    """The parents and children of the taxa, which are shown only if they are asked for."""
    cells: NDArray[np.void]
    """Rows x intervals. The rows are the total, `taxa`, `relatives`, and any other taxon."""

    def of(self, taxa: Sequence[str], spores: Set[str]) -> NDArray[np.void]:
        """The cells of `taxa`, of which `spores` are no pollen."""
        rows = {taxon: row for row, taxon in enumerate([TOTAL, *self.taxa, *self.relatives])}
        cells = self.cells.take([rows.get(taxon, -1) for taxon in taxa], axis=0)
        if uncounted := spores - rows.keys():
            gaps = self.cells[rows.get(TOTAL_SPORES, -1)].copy()
            gaps[np.isin(gaps["status"], _EXAMINED_CODES)] = as_cells([NOT_LOOKED_FOR])
            cells[[taxon in uncounted for taxon in taxa]] = gaps
        return cells


def monday_of(day: date) -> date:
    return day - timedelta(days=day.weekday())


def load_weeks(
    store: Store,
    site: Site,
    step: Step,
    first_day: date,
    last_day: date,
    *,
    choice: ReaderChoice | None = None,
    beside: Sequence[Step] = (),
) -> list[Week]:
    """The weeks that hold these days. Those that are not cached are computed and stored.

    The steps `beside` are cached from the same evidence, which is the slowest part to load.
    """
    kinds = {it: json.dumps([it.value, *choice]) if choice else it.value for it in (step, *beside)}
    kind = kinds[step]
    first = monday_of(first_day)
    mondays = [first + timedelta(weeks=n) for n in range((last_day - first).days // 7 + 2)]
    starts_s = map(round, map(site.clock.day_start_s, mondays))
    spans = [Span(*ends_s) for ends_s in pairwise(starts_s)]
    packed = _cached(store, site, kind, spans)
    for run in _runs([index for index, span in enumerate(spans) if span.start_s not in packed]):
        weeks = [spans[index] for index in run]
        with _LOCKS.setdefault((site.id, kind, weeks[-1]), threading.Lock()):
            made = _cached(store, site, kind, weeks)
            if len(made) < len(weeks):
                made = _make_weeks(store, site, kinds, mondays[run[0]], weeks, choice)[step]
        packed |= made
    return [_unpacked(packed[int(span.start_s)]) for span in spans]


def _cached(store: Store, site: Site, kind: str, weeks: list[Span]) -> dict[int, bytes]:
    with store.reading() as connection:
        starts_s = Span(weeks[0].start_s, weeks[-1].start_s)
        return derived.cached_weeks(connection, site, kind, starts_s)


def _runs(indices: list[int]) -> Iterator[list[int]]:
    """Splits the indices into runs of neighbours, each short enough to compute in memory."""
    for _, run in groupby(enumerate(indices), lambda it: (it[1] - it[0], it[0] // _WEEKS_AT_ONCE)):
        yield [index for _, index in run]


def _make_weeks(
    store: Store,
    site: Site,
    kinds: dict[Step, str],
    monday: date,
    weeks: list[Span],
    choice: ReaderChoice | None,
) -> dict[Step, dict[int, bytes]]:
    claims = {step: derived.claim_weeks(store, site, kind, weeks) for step, kind in kinds.items()}
    with store.reading() as connection:
        evidence = load_evidence(connection, site, Span(weeks[0].start_s, weeks[-1].end_s), choice)
    made = {step: _compute_weeks(evidence, site, step, monday, weeks) for step in kinds}
    for step, claim in claims.items():
        derived.fill_weeks(store, site, claim, made[step])
    return made


def _compute_weeks(
    evidence: Evidence, site: Site, step: Step, monday: date, weeks: list[Span]
) -> dict[int, bytes]:
    days = monday, monday + timedelta(weeks=len(weeks), days=-1)
    names = [TOTAL, *sorted(evidence.series_names), ANY_OTHER_TAXON]
    table = series_table(evidence, names, site.clock, days, step)
    packed = {}
    for week in weeks:
        of_week = evidence.during(week)
        taxa, relatives = sorted(of_week.taxa), sorted(of_week.series_names - of_week.taxa)
        series = table.during(week, names).series
        order = (TOTAL, *taxa, *relatives, ANY_OTHER_TAXON)
        cells = as_cells([row for name in order for row in series[name]])
        packed[int(week.start_s)] = json.dumps([taxa, relatives]).encode() + b"\n" + cells.tobytes()
    return packed


def as_cells(series: Series) -> NDArray[np.void]:
    columns, cells = IntervalValues(*zip(*series, strict=True)), np.empty(len(series), CELL)
    cells["value"], cells["low"], cells["high"] = columns.grains_per_m3, columns.low, columns.high
    cells["air_m3"] = columns.air_m3
    cells["status"] = list(map(STATUSES.index, columns.status))
    cells["basis"] = list(map(BASES.index, columns.basis))
    cells["notes"] = list(map(_note_bits, columns.flow_basis, map(tuple, columns.flags)))
    return cells


@cache
def _note_bits(flow_basis: str | None, flags: tuple[str, ...]) -> int:
    words = (*flags, *str(flow_basis).split("+"))
    return sum(1 << bit for bit, note in enumerate(NOTES) if note.value in words)


def _unpacked(packed: bytes) -> Week:
    heading, _, content = packed.partition(b"\n")
    taxa, relatives = json.loads(heading)
    cells = np.frombuffer(content, CELL).reshape(len(taxa) + len(relatives) + 2, -1)
    return Week(taxa, relatives, cells)
