"""A small drum in the store whose candidates have scores like real ones, and a known truth."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from exine.core.findings import FieldResult
from exine.runtime.store.audit.next_step import NextStep, audit_stage
from exine.runtime.store.audit.sheets import answer_sheet
from exine.runtime.store.drums.drums import get_drum
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.scans import scans
from support.site_store import begin, candidate, sweeps

# The model's label, its log odds from and to, and what the candidates of one slide really are.
KINDS = [
    ("Betula", 2.5, 6, {"Betula": 135, "Alnus": 10, "not-pollen": 5}),
    ("Betula", 0, 2, {"Betula": 30, "not-pollen": 20}),
    ("not-pollen", -8, -1.5, {"Betula": 50, "not-pollen": 450}),
]
GRAINS_A_DAY = 225


class DirtyDrum:
    def __init__(self, store, crops_of=lambda truth: ()):
        self.store, self.truth = store, {}
        random, fields = np.random.default_rng(1), sweeps(count=1, height_mm=1.8, width_mm=48)
        self.slides = store.slides(name="W", stop="2026-04-08 00:00")
        for slide in self.slides:
            found, truths = [], []
            for label, low, high, kinds in KINDS:
                for truth in np.repeat(list(kinds), list(kinds.values())).tolist():
                    at_mm = random.uniform(0, 48), fields[0].centre_mm[1]
                    own = candidate(0, *at_mm, label, crops_of(truth))
                    found.append(replace(own, score=expit(random.uniform(low, high))))
                    truths.append(truth)
            scan_id = begin(store, slide, fields)
            scans.record_field(store, scan_id, FieldResult(0, 0, None, None, tuple(found), None))
            scans.finish_scan(store, scan_id)
            ids = [it.id for it in scans.scan_candidates(store, scan_id)]
            self.truth |= zip(ids, truths, strict=True)

    @property
    def step(self):
        stage = audit_stage(self.store, get_drum(self.store, "W"))
        return stage if isinstance(stage, NextStep) else None

    def exceptions(self, step):
        return [it for it in step.grain_ids if self.truth[it] != step.sheet.label]

    def answer_step(self, taps=lambda exceptions: exceptions):
        step = self.step
        if step.sheet:
            shown, tapped = step.grain_ids, taps(self.exceptions(step))
            return answer_sheet(self.store, "W", step.audit_id, step.sheet.number, shown, tapped)
        for label in {self.truth[it] for it in step.grain_ids}:
            label_grains(
                self.store, [it for it in step.grain_ids if self.truth[it] == label], label
            )
        return None

    def answer_all(self, **options):
        while self.step:
            self.answer_step(**options)
