"""The real dirty stack of [analysis](#analysis) is stored as 100 fields, and the files and the
database are weighed. A year is 52 weeks of 47,000 rejects and 3,850 grains, each with seven crops,
and 32 whole fields a day. It includes the unused ends of the disk's blocks. The real pictures were
JPEGs, so the last row adds the noise of a poor sensor: 6 grey levels in each colour.
"""

import numpy as np

from exine.core.labels import NOT_POLLEN
from exine.runtime.station.service.settings import ServiceSettings
from exine.runtime.store.database import Store
from exine.runtime.store.scans.pictures import encode
from filled_store import DIRTY_REJECTS, GRAINS
from measuring import Row
from simulated_stacks import CAMERA, dirty_stack
from stored_fields import FieldReader

SLIDES, FIELDS, WHOLE_FIELDS, BLOCK_BYTES, STORED = 52 * 7, 1600, 32, 4096, 100
BUDGET = f"The default budget: {ServiceSettings.model_fields['picture_budget_gb'].default:.0f} GB"


def year_row(work, planes, candidates):
    sizes = np.array([len(encode(each.crops)) for each in candidates])
    is_reject = np.array([each.label == NOT_POLLEN for each in candidates])
    reject, grain = sizes[is_reject].mean(), sizes[~is_reject].mean()
    whole = len(encode([planes[len(planes) // 2]]))
    slide = (
        DIRTY_REJECTS * reject + GRAINS * grain + WHOLE_FIELDS * whole + FIELDS * BLOCK_BYTES / 2
    )
    each = f"{reject / 1e3:.0f} kB a reject, {grain / 1e3:.0f} kB a grain"
    return Row(work, BUDGET, f"{SLIDES * slide / 1e9:.0f} GB; {each}")


def database_use(store):
    """Its bytes, and its candidates."""
    with store.reading() as connection:
        ask = connection.exec_driver_sql
        size = ask("PRAGMA page_count").scalar() * ask("PRAGMA page_size").scalar()
        return np.array([size, ask("SELECT count(*) FROM candidates").scalar()])


def rows(bench):
    planes = dirty_stack(bench.data)
    noise = np.random.default_rng(0).standard_normal(planes.shape, np.float32)
    noisy = (planes + 6 * noise).round().clip(0, 255).astype(np.uint8)
    with Store(bench.scratch) as store:
        reader = FieldReader(store, CAMERA)
        before = database_use(store)
        for _ in range(STORED):
            seen = reader.read(planes)
        size, candidates = database_use(store) - before
        year_gb = SLIDES * (DIRTY_REJECTS + GRAINS) * size / candidates / 1e9
        each = f"{size / candidates:.0f} bytes a candidate"
        yield Row("A year of dirty tape in the database", "", f"{year_gb:.1f} GB; {each}")
        yield year_row("Its pictures", planes, seen.candidates)
        yield year_row("Its pictures from a noisy camera", noisy, reader.read(noisy).candidates)
