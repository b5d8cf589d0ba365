"""Fills a data folder with years of one site's scans, in bulk."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta, timezone

import cv2
import numpy as np

from exine.core.geometry import Rect
from exine.runtime.store.audit.audits import draw_audit
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import list_slides
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.review.whole_fields import check_field
from exine.runtime.store.scans import pictures
from exine.runtime.store.sites import add_site
from exine.runtime.store.tables import derived_weeks, manual_counts

SITE, TEN_YEARS_OF_WEEKS, AUDITED_WEEKS = "roof", 522, 52
TAXA = ["Alnus", "Betula", "Corylus", "Poaceae", "Acer", "Ambrosia", "Artemisia", "Carpinus"]
TAXA += ["Castanea", "Cupressaceae", "Fagus", "Fraxinus", "Olea", "Pinus", "Plantago", "Platanus"]
TAXA += ["Quercus", "Rumex", "Salix", "Urticaceae"]
FIELDS = [Rect(0.24 * i, y, 0.24 * (i + 1), y + 0.18) for y in range(3, 11) for i in range(200)]
GRAINS, REJECTS, REVIEWS = 550, 300, 40  # On each slide.
START = datetime(2016, 1, 4, 11, 20, tzinfo=timezone.utc)
OPTICS = {"optics": {"width_px": 1280, "height_px": 1024, "um_per_px": 0.25}}
WEEK_S = timedelta(weeks=1).total_seconds()

# A slide, its scan and its entry in the journal share one id. Every picture is the same file.
STATEMENTS = """
CREATE TEMP TABLE numbers AS WITH RECURSIVE up(i) AS
  (SELECT 0 UNION ALL SELECT i + 1 FROM up WHERE i < 9999) SELECT i FROM up;
INSERT INTO drums SELECT i + 1, 'W' || i, 1, :start + i * :week, :start + (i + 1) * :week - 300, 0
  FROM numbers WHERE i < :weeks;
INSERT INTO flow_readings SELECT id, id, 10, 'trap', NULL FROM drums;
INSERT INTO slides (id, name, drum_id, piece, is_reversed)
  SELECT i + 1, 'W' || (i / 7) || '-' || (i % 7), i / 7 + 1, i % 7, 0
  FROM numbers WHERE i < 7 * :weeks;
INSERT INTO scans (id, slide_id, finished, is_simulated, started_s, pattern, model_identity, taxa,
  field_rects, settings_json, plan_json)
  SELECT id, id, 1, 0, :start, 'sweeps', 'none', :taxa, :rects, :settings, '{}' FROM slides;
CREATE TEMP TABLE few AS SELECT i FROM numbers WHERE i < 1600;
INSERT INTO fields (scan_id, number, visit, stack_z_um, picture_path)
  SELECT id, i, 1, 0, CASE i % 50 WHEN 0 THEN 'pictures/field.jpg' END FROM scans CROSS JOIN few;
DELETE FROM few WHERE i >= :grains + :rejects;
INSERT INTO candidates (scan_id, seen_in_field, owner_field, replaced, x_mm, y_mm, z_um, width_um,
  height_um, model_label, score, person_label)
  SELECT id, field, field, 0, 0.24 * (field % 200) + 0.1, 3.1 + field / 200, 0, 25, 25, label,
    (abs(random()) % 500 + 500 * (i < :grains)) / 1000.0, CASE WHEN i < :reviews THEN label END
  FROM (SELECT id, i, (id * 7919 + i * i * 31 + i * 613) % 1600 AS field,
    CASE WHEN i < :grains
        THEN json_extract(:taxa, '$[' || ((i * i / 27 + id / 18) % 20) || ']') ELSE 'not-pollen' END
      AS label
    FROM scans CROSS JOIN few);
INSERT INTO appearances (candidate_id, path, offset_bytes, size_bytes, crop_count, sharpest_crop,
  crop_um_per_px, crop_spacing_um, embedding)
  SELECT id, 'pictures/crops', 0, :strip, 7, 3, 0.25, 4, x'' FROM candidates;
INSERT INTO journal (id, site_id, at_s, who, why, action, subject, details)
  SELECT id + 1, 1, :start, 'earlier', '', 'label', 'slide ' || name, '{}' FROM slides;
INSERT INTO label_decisions (journal_id, candidate_id, label)
  SELECT scan_id + 1, id, person_label FROM candidates WHERE person_label IS NOT NULL
"""


def noisy_picture(height, width):
    random = np.random.default_rng(0)
    detail = random.integers(60, 230, (height // 8, width // 8, 3), np.uint8)
    return cv2.resize(detail, (width, height)) + random.integers(0, 8, (height, width, 3), np.uint8)


def fill(folder, weeks=TEN_YEARS_OF_WEEKS):
    strip = pictures.encode([noisy_picture(150, 150) for _ in range(7)])
    with Store(folder) as store:
        add_site(store, SITE, "Europe/Madrid")
        pictures.write_durably(store, "pictures/crops", strip)
        whole = pictures.encode([noisy_picture(1024, 1280)])
        pictures.write_durably(store, "pictures/field.jpg", whole)
    values = {"start": int(START.timestamp()), "week": int(WEEK_S), "weeks": weeks}
    values |= {"grains": GRAINS, "rejects": REJECTS, "reviews": REVIEWS, "strip": len(strip)}
    values |= {"taxa": json.dumps(TAXA), "settings": json.dumps(OPTICS)}
    values |= {"rects": np.array(FIELDS, "<f8").tobytes()}
    with closing(sqlite3.connect(store.path)) as database:
        database.execute("PRAGMA synchronous = OFF")
        triggers = database.execute("SELECT name, sql FROM sqlite_schema WHERE type = 'trigger'")
        triggers = dict(triggers)
        with database:
            for statement in (*map("DROP TRIGGER {}".format, triggers), *STATEMENTS.split(";")):
                database.execute(statement, values)
            for statement in triggers.values():
                database.execute(statement)
    with Store(folder) as store:
        for week in range(weeks)[-AUDITED_WEEKS:]:
            audit = draw_audit(store, f"W{week}", sheets=0, whole_fields=5, seed=week)
            for turn, label in enumerate(["not-pollen", *TAXA[:3]]):
                label_grains(store, audit.drawn[turn::4], label)
            for field in audit.fields:
                check_field(store, *field)


def add_check_counts(folder):
    """A count by eye of every slide, by 2 h."""
    random = np.random.default_rng(0)
    same = {"area_mm2": 86.4, "edges_mm": list(range(0, 49, 4)), "reader": "reader"}
    with Store(folder) as store:
        rows = [
            {"slide_id": slide.id, "counts": {it: random.poisson(2, 12).tolist() for it in TAXA}}
            for slide in list_slides(store)
        ]
        with store.writing() as connection:
            connection.execute(manual_counts.insert().values(is_in_force=False, **same), rows)


def empty_the_cache(folder):
    with Store(folder) as store, store.writing() as connection:
        connection.execute(derived_weeks.delete())
