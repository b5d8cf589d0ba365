"""A site's values with an interval for each slide. They are cached beside the weeks."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from exine.core.arrays import Floats
from exine.runtime.counts.clock import DAY_S
from exine.runtime.counts.intervals import series_table
from exine.runtime.counts.statuses import Step
from exine.runtime.counts.tape import Span
from exine.runtime.counts.values import NO_SAMPLE
from exine.runtime.reports.weeks import CELL, as_cells
from exine.runtime.store.counts import derived
from exine.runtime.store.counts.evidence import load_evidence
from exine.runtime.store.counts.readers import ReaderChoice
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import slides_where
from exine.runtime.store.sites import Site
from exine.runtime.store.tables import sites

_SLIDES_AT_ONCE = 180
# A change empties only those rows of the cache that are no longer than a week.
_LONGEST_CACHED_S = 7 * DAY_S


def load_slide_cells(
    store: Store, site: Site, period: Span, taxa: Sequence[str], choice: ReaderChoice | None
) -> tuple[Floats, NDArray[np.void]]:
    """The edges of the period's slides, and taxa x intervals of weeks.CELL."""
    kind = json.dumps(["slide", *(choice or ())])
    with store.reading() as connection:
        which = [sites.c.id == site.id, *([choice.is_slide] if choice else [])]
        spans = [it.span for it in slides_where(connection, *which) if it.span.meets(period)]
        edges_s = np.unique(np.array(spans or [period], float))
        cached = derived.cached_weeks(connection, site, kind, Span(edges_s[0], edges_s[-1]))
    cells = np.tile(as_cells([NO_SAMPLE]), (len(taxa), len(edges_s) - 1))
    missing, rows_by_heading = [], {}
    for index in sorted({at for span in spans for at in range(*edges_s.searchsorted(span))}):
        heading, _, content = cached.get(round(edges_s[index]), b"").partition(b"\n")
        if heading not in rows_by_heading:
            length_s, names = json.loads(heading or "[0, []]")
            rows = [names.index(it) for it in taxa] if set(taxa) <= set(names) else None
            rows_by_heading[heading] = length_s, rows
        length_s, rows = rows_by_heading[heading]
        if rows is None or length_s != edges_s[index + 1] - edges_s[index]:
            missing.append(index)
        else:
            cells[:, index] = np.frombuffer(content, CELL)[rows]
    for _, run in groupby(missing, lambda index: index // _SLIDES_AT_ONCE):
        indices = list(run)
        first, after = indices[0], indices[-1] + 1
        cells[:, first:after] = _make(store, site, kind, edges_s[first : after + 1], taxa, choice)
    return edges_s, cells


def _make(
    store: Store,
    site: Site,
    kind: str,
    edges_s: Floats,
    taxa: Sequence[str],
    choice: ReaderChoice | None,
) -> NDArray[np.void]:
    lengths_s = np.diff(edges_s).tolist()
    kept = {
        index: Span(round(edges_s[index]), round(edges_s[index + 1]))
        for index, length_s in enumerate(lengths_s)
        if length_s <= _LONGEST_CACHED_S
    }
    claim = derived.claim_weeks(store, site, kind, list(kept.values())) if kept else ""
    with store.reading() as connection:
        evidence = load_evidence(connection, site, Span(edges_s[0], edges_s[-1]), choice)
    days = site.clock.day_of(edges_s[0]), site.clock.day_of(edges_s[-1])
    table = series_table(replace(evidence, imported={}), taxa, site.clock, days, Step.DAY, edges_s)
    cells = np.stack([as_cells(table.series[taxon]) for taxon in taxa])
    packed = {
        int(span.start_s): b"%b\n%b"
        % (json.dumps([lengths_s[index], list(taxa)]).encode(), cells[:, index].tobytes())
        for index, span in kept.items()
    }
    if packed:
        derived.fill_weeks(store, site, claim, packed)
    return cells
