"""Drawn fields, and the paper's detectors after the least possible training."""

import json

import cv2
import numpy as np
import tomli

from exine.export.paper.recipe import PaperDetectorRecipe
from exine.export.paper.training import train_paper_method
from exine.export.paper.windows import Field

BRIEF_RECIPE = "steps = 2\nwindow_px = [128, 128]\nregions_per_picture = 8\npretrained = false\n"


def drawn_field(seed, columns=5, rows=4):
    """Discs of 16 to 24 um at 0.5 um per pixel."""
    rng = np.random.default_rng(seed)
    picture = np.full((80 * rows, 80 * columns, 3), 210, np.uint8)
    boxes = []
    for row, column in np.ndindex(rows, columns):
        x, y = (np.array([column, row]) * 80 + rng.integers(32, 48, 2)).tolist()
        radius = int(rng.integers(16, 25))
        cv2.circle(picture, (x, y), radius, (150, 60, 120), cv2.FILLED, cv2.LINE_AA)
        boxes.append([x - radius, y - radius, x + radius, y + radius])
    return Field(picture, np.array(boxes, np.float32))


def write_fields(folder, seeds, **size):
    folder.mkdir()
    images, annotations = [], []
    for seed in seeds:
        picture, boxes = drawn_field(seed, **size)
        cv2.imwrite(str(folder / f"slide{seed}-1.png"), picture[..., ::-1])
        images.append({"id": seed, "file_name": f"slide{seed}-1.png"})
        annotations += [
            {"image_id": seed, "category_id": 1, "bbox": [x0, y0, x1 - x0, y1 - y0]}
            for x0, y0, x1, y1 in boxes.tolist()
        ]
    categories = [{"id": 1, "name": "pollen"}]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(coco))
    return folder


def untrained_bundle(method, folder):
    recipe = PaperDetectorRecipe(**tomli.loads(BRIEF_RECIPE))
    return train_paper_method(method, [drawn_field(0)], recipe, folder, lambda *_: None).folder
