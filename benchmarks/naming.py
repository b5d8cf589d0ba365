"""The time to name real grains by sheets: python benchmarks/naming.py DATA [--tuning]

With --tuning it reads only the `learn` and `train` folders, on which the settings are chosen.
"""

import random
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from unittest.mock import patch

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from exine.runtime.pollen.crops import central_object
from exine.runtime.pollen.detector import open_detector
from exine.runtime.pollen.labelled_crops import folder_crops
from exine.runtime.pollen.model import PollenModel
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.web.teaching.naming import Suggestions
from support.naming import SINGLE_S, clustered, name_by_sheets, scan_embedded
from support.pages import serving
from support.site_store import SiteStore

# The crops' folders are not named by taxa that a station lists, so they get these names in turn.
NAMES = ["Acer", "Alnus", "Ambrosia", "Artemisia", "Betula", "Carpinus", "Castanea", "Corylus"]
NAMES += ["Fagus", "Fraxinus", "Olea", "Pinus", "Platanus", "Quercus", "Salix"]
PAGES = ["/naming", "/review", "/review?order=likeness", "/review?like=1"]


def sets(pollen, is_tuning):
    tape = [
        *folder_crops(pollen / "tape-crops/learn", 0.45),
        *random.Random(0).sample(folder_crops(pollen / "tape-crops/learn-more", 0.45), 400),
    ]
    yield "Tape, `learn` and `learn-more`", tape
    if is_tuning:
        crops = folder_crops(pollen / "grains-brazil/train", 0.25)
        taxa = random.Random(0).sample(sorted({it.label for it in crops}), len(NAMES))
        yield "15 Brazilian taxa of `train`", [it for it in crops if it.label in taxa]
    else:
        yield "Tape, `test`", folder_crops(pollen / "tape-crops/test", 0.45)
        yield "15 unseen Brazilian taxa", folder_crops(pollen / "grains-brazil/unseen-taxa", 0.25)


def described(model, detector, crop):
    """The embedding and the size that a scan would store."""
    picture, um_per_px = crop.read()
    found = central_object(picture, um_per_px, detector)
    x0, y0, x1, y1 = found.boxes[0]
    embedding = model.classify([picture], found, um_per_px)[0].embedding
    return embedding, max(x1 - x0, y1 - y0) * um_per_px


@contextmanager
def new_station(*grains):
    with tempfile.TemporaryDirectory() as folder, SiteStore(folder) as store:
        yield store, scan_embedded(store, store.slides()[0], *grains)


def print_efforts(pollen, is_tuning):
    model = PollenModel(device="cpu")
    detector = open_detector(model.bundle, model.settings.detector, 1, "cpu")
    print("| Set | Grains | Named singly | Sheets | Exceptions | Share of the time | By group |")
    print("|---" * 7 + "|")
    for title, crops in sets(pollen, is_tuning):
        random.Random(0).shuffle(crops)
        names = dict(zip(sorted({it.label for it in crops}), NAMES, strict=False))
        embeddings, sizes_um = zip(*(described(model, detector, it) for it in crops), strict=True)
        pictures = [it.read()[0] for it in crops]
        with new_station(embeddings, sizes_um, pictures, crops[0].read()[1]) as (store, ids):
            truth = {grain: names[it.label] for grain, it in zip(ids, crops, strict=True)}
            effort = name_by_sheets(store, truth, describes=True)
        cells = [title, len(crops), effort.singles, effort.sheets, effort.exceptions]
        for way in (False, True):
            cells.append(f"{100 * effort.seconds(by_group=way) / SINGLE_S / len(crops):.1f} %")
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def processor_times(store, path):
    """Of the first request for a page, and the median of five more, without background work."""
    times_ms = []
    with serving(store.data_dir) as web, patch.object(Suggestions, "describe"):
        web.page("/review?size=1")
        for _ in range(6):
            start_s = time.process_time()
            web.page(path)
            times_ms.append(1000 * (time.process_time() - start_s))
    return f"{times_ms[0]:.0f} ms, then {median(times_ms[1:]):.0f}"


def print_speeds():
    """On made-up embeddings of the real length, of which 1,500 are named."""
    print(f"\n| Grains | {' | '.join(PAGES)} |\n{'|---' * (len(PAGES) + 1)}|")
    for count in (5_000, 50_000):
        with new_station(clustered((NAMES * count)[:count], length=256)) as (store, ids):
            for first, name in enumerate(NAMES):
                label_grains(store, ids[first : 1500 : len(NAMES)], name)
            cells = [processor_times(store, path) for path in PAGES]
        print(f"| {count:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    print_efforts(Path(sys.argv[1]) / "pollen", "--tuning" in sys.argv)
    print_speeds()
