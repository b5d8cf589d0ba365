import numpy as np
import pytest

from exine.core.errors import InputError
from exine.core.findings import FieldResult
from exine.runtime.station.service.purging import Purger
from exine.runtime.store.audit.audits import draw_audit, save_audit_pictures
from exine.runtime.store.drums.mounting import load_slide
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.scans import scans
from support.site_store import begin, candidate, sweeps

DRUM = "roof-2026-04-06"
PICTURE = np.full((16, 16, 3), 200, np.uint8)


@pytest.fixture
def slides(site_store):
    """Two, with a grain and a whole picture in each of 10 fields."""
    both, fields = site_store.slides(stop="2026-04-08 00:00"), sweeps(count=1)
    for slide in both:
        scan_id = begin(site_store, slide, fields)
        for index, field in enumerate(fields):
            grain = candidate(index, *field.centre_mm, crops=(PICTURE,))
            scans.record_field(
                site_store, scan_id, FieldResult(index, 0, 0, None, (grain,), PICTURE)
            )
        scans.finish_scan(site_store, scan_id)
    return both


def test_a_draw_leaves_out_a_purged_slide_and_names_it(site_store, slides, tmp_path):
    label_grains(site_store, [1], "Alnus")  # Its field's pictures stay.
    load_slide(site_store, slides[1].name, 1)
    Purger().keep_within(site_store, 0, 0)
    audit = draw_audit(site_store, DRUM)
    assert sorted(audit.drawn) == list(range(11, 21))
    assert (audit.slides_purged, audit.slides_left_out) == ([slides[0].name], [])
    assert save_audit_pictures(site_store, DRUM, tmp_path / "questions") == 20
    assert draw_audit(site_store, DRUM) == audit
    label_grains(site_store, audit.drawn, "Betula")
    assert site_store.rows("day")[0].basis == "automatic"


def test_a_wholly_purged_drum_is_refused(site_store, slides):
    Purger().keep_within(site_store, 0, 0)
    with pytest.raises(InputError, match="purged"):
        draw_audit(site_store, DRUM)
