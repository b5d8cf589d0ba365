"""Slides of grains with known labels, and a simulated reviewer who names them by sheets."""

from dataclasses import dataclass

import numpy as np

from exine.core.findings import Candidate, FieldResult
from exine.core.labels import UNIDENTIFIED
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.review.gallery import Scope
from exine.runtime.store.review.suggestions import confirm_suggestions
from exine.runtime.store.scans import scans
from exine.runtime.store.scans.progress import latest_scanned
from exine.runtime.store.sites import get_site
from exine.runtime.web.teaching.naming import Suggestions
from support.site_store import BY, begin, sweeps

SINGLE_S, SHEET_S, EXCEPTION_S = 2, 10, 1
_BLANK = np.full((16, 16, 3), 200, np.uint8)


def clustered(labels, spread=0.25, length=16):
    """Embeddings that scatter around one point for each label."""
    rng, (_, kinds) = np.random.default_rng(0), np.unique(labels, return_inverse=True)
    scatter = rng.normal(0, spread / length**0.5, (len(labels), length))
    return np.eye(length)[kinds] + scatter


def scan_embedded(store, slide, embeddings, sizes_um=None, crops=None, um_per_px=0.5, network=""):
    """Stores an unidentified grain for each embedding. Returns their ids, in that order."""
    fields = sweeps(count=1)
    scan_id = begin(store, slide, fields, taxa=(), embedding_network=network)
    for owner, rows in enumerate(np.array_split(range(len(embeddings)), len(fields))):
        found = []
        for row in rows:
            size_um, crop = sizes_um[row] if sizes_um else 25, crops[row] if crops else _BLANK
            place = owner, *fields[owner].centre_mm, 0, size_um, size_um
            found.append(
                Candidate(*place, UNIDENTIFIED, 0.9, embeddings[row], (crop,), 0, um_per_px, 2)
            )
        scans.record_field(store, scan_id, FieldResult(owner, 0, 0, None, tuple(found), None))
    scans.finish_scan(store, scan_id)
    return sorted(each.id for each in scans.scan_candidates(store, scan_id))


def unidentified_of(store):
    site = get_site(store, "roof")
    return Scope(site, latest_scanned(store, site), UNIDENTIFIED)


@dataclass
class Effort:
    singles: int = 0
    sheets: int = 0
    exceptions: int = 0
    groups_s: int = 0
    """What the sheets would cost if each group cost as much as a sheet, or as its grains singly."""

    def seconds(self, *, by_group=False):
        looking_s = self.groups_s if by_group else SHEET_S * self.sheets
        return SINGLE_S * self.singles + looking_s + EXCEPTION_S * self.exceptions


def name_by_sheets(store, truth, *, describes=False):
    """Answers every sheet rightly, until none is left. `truth` holds the labels by id.

    With `describes`, the page's background job ends while each sheet is being answered.
    """
    suggestions, scope, effort = Suggestions(), unidentified_of(store), Effort()
    while groups := suggestions.next(store, scope):
        if describes:
            suggestions.describe(store, scope, lambda *_: None)
        if groups[0].label is None:
            effort.singles += len(groups[0].members)
            for grain in groups[0].members:
                label_grains(store, [grain], truth[grain], by=BY)
            continue
        shown = {grain: label for label, grains in groups for grain in grains}
        wrong = {grain: label for grain, label in shown.items() if label != truth[grain]}
        confirm_suggestions(store, {it: shown[it] for it in shown.keys() - wrong.keys()}, by=BY)
        suggestions.refuse(wrong)
        effort.sheets += 1
        effort.exceptions += len(wrong)
        effort.groups_s += sum(min(SHEET_S, SINGLE_S * len(grains)) for _, grains in groups)
    return effort
