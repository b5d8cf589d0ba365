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
GRAINS, REVIEWS, CLEAN_REJECTS, DIRTY_REJECTS = 550, 40, 300, 47_000 // 7  # On each slide.
DIRTY_WEEKS, EMBEDDED_WEEKS = 52, 5
START = datetime(2016, 1, 4, 11, 20, tzinfo=timezone.utc)
OPTICS = {"optics": {"width_px": 1280, "height_px": 1024, "um_per_px": 0.25}}
WEEK_S = timedelta(weeks=1).total_seconds()

# A slide, its scan and its entry in the journal share one id. Every picture is the same file.
# As in a real scan, candidates are stored field by field, with the grains scattered among rejects.
STATEMENTS = """
CREATE TEMP TABLE numbers AS WITH RECURSIVE up(i) AS
  (SELECT 0 UNION ALL SELECT i + 1 FROM up WHERE i < 99999) SELECT i FROM up;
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
CREATE TEMP TABLE sizes AS
  SELECT id, :grains + iif(id > 7 * (:weeks - :dirty_weeks), :dirty, :clean) AS size FROM scans;
CREATE INDEX temp.by_number ON numbers (i);
INSERT INTO candidates (scan_id, seen_in_field, owner_field, replaced, x_mm, y_mm, z_um, width_um,
  height_um, model_label, score, person_label)
  SELECT id, field, field, 0, 0.24 * (field % 200) + 0.1, 3.1 + field / 200, 0, 25, 25, label,
    iif(k < :grains, 1 - doubt, doubt), CASE WHEN k < :reviews THEN label END
  FROM (SELECT *, iif(k < :grains,
      json_extract(:taxa, '$[' || ((k * k / 27 + id / 18) % 20) || ']'), 'not-pollen') AS label
    FROM (SELECT id, i * 1600 / size AS field, (id * 613 + i * 104729) % size AS k,
      0.499 / (1 + abs(random()) % 100000 / 500.0) AS doubt
      FROM sizes CROSS JOIN numbers WHERE i < size));
INSERT INTO appearances (candidate_id, path, offset_bytes, size_bytes, crop_count, sharpest_crop,
  crop_um_per_px, crop_spacing_um, embedding)
  SELECT id, 'pictures/crops', 0, :strip, 7, 3, 0.25, 4, iif(scan_id > 7 * (:weeks - :embedded),
    substr(:embeddings, 1 + id * 7919 % :kinds * :embedding_bytes, :embedding_bytes), x'')
  FROM candidates;
INSERT INTO journal (id, site_id, at_s, who, why, action, subject, details)
  SELECT id + 1, 1, :start, 'earlier', '', 'label', 'slide ' || name, '{}' FROM slides;
INSERT INTO label_decisions (journal_id, candidate_id, label)
  SELECT scan_id + 1, id, person_label FROM candidates WHERE person_label IS NOT NULL
"""


def noisy_picture(height, width):
    random = np.random.default_rng(0)
    detail = random.integers(60, 230, (height // 8, width // 8, 3), np.uint8)
    return cv2.resize(detail, (width, height)) + random.integers(0, 8, (height, width, 3), np.uint8)


def clustered_embeddings(count=4000, length=256):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(40, length))[np.arange(count) % 40]
    vectors += random.normal(0, 0.5, vectors.shape)
    return (vectors / np.linalg.norm(vectors, axis=1)[:, None]).astype(pictures.EMBEDDING_TYPE)


def fill(folder, weeks=TEN_YEARS_OF_WEEKS, dirty_weeks=DIRTY_WEEKS, dirty_rejects=DIRTY_REJECTS):
    """The newest weeks are dirty. Only the last few have embeddings, which no report reads."""
    strip = pictures.encode([noisy_picture(150, 150) for _ in range(7)])
    with Store(folder) as store:
        add_site(store, SITE, "Europe/Madrid")
        pictures.write_durably(store, "pictures/crops", strip)
        whole = pictures.encode([noisy_picture(1024, 1280)])
        pictures.write_durably(store, "pictures/field.jpg", whole)
    values = {"start": int(START.timestamp()), "week": int(WEEK_S), "weeks": weeks}
    values |= {"grains": GRAINS, "reviews": REVIEWS, "strip": len(strip)}
    values |= {"clean": CLEAN_REJECTS, "dirty": dirty_rejects, "dirty_weeks": dirty_weeks}
    embeddings = clustered_embeddings()
    values |= {"embeddings": embeddings.tobytes(), "embedded": EMBEDDED_WEEKS}
    values |= {"kinds": len(embeddings), "embedding_bytes": embeddings[0].nbytes}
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
