"""Reads stacks and stores what is found, as a scan does, without a microscope."""

from itertools import count

from exine.core.findings import FieldResult
from exine.runtime.pollen.analysis import StackAnalyser
from exine.runtime.pollen.model import load_model
from exine.runtime.station.demo.station import log_slide
from exine.runtime.station.scan.deduplication import GrainDeduplicator
from exine.runtime.station.scan.field_analysis import FieldAnalyser
from exine.runtime.station.scan.plan import ScanSettings, plan_scan
from exine.runtime.store.scans import scans
from simulated_stacks import HEIGHTS_UM


class FieldReader:
    """Begins a scan, and stores each stack as its next field."""

    def __init__(self, store, build, flat=None):
        slide, settings = log_slide(store, "roof"), ScanSettings()
        self._store, self._optics, self._flat, self._turns = store, build.optics, flat, count()
        self._analyser = StackAnalyser(load_model())
        self._fields = plan_scan(settings, slide.deposit, build.optics.window_mm, slide.id).fields
        self._tally = GrainDeduplicator(self._fields, settings.overlap_um)
        facts = {"plan_json": "{}", "settings_json": "{}", "model_identity": "any", "taxa": ()}
        self._scan_id = scans.start_scan(
            store, slide.id, pattern="sweeps", fields=self._fields, **facts
        )

    def read(self, planes):
        """Returns the field's FieldAnalysis."""
        # A new analyser, since the same grains in the next field would be taken for dust.
        index, analyser = next(self._turns), FieldAnalyser(self._analyser, self._optics, self._flat)
        stack = analyser.new_stack()
        for plane in planes:
            stack.add(plane)
        centre_mm = self._fields[index].centre_mm
        seen = analyser.analyse(stack, HEIGHTS_UM, centre_mm, keep_picture=False)
        claimed = self._tally.claim(index, seen.candidates)
        scans.record_field(self._store, self._scan_id, FieldResult(index, 0, 0, None, claimed))
        return seen
