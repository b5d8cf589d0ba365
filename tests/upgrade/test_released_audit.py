"""An audit that exine 0.1.0 stored gets today's estimate."""

import numpy as np
import pytest

from support.released import recorded

REPORT = "report counts --site roof --step day"


def audited(report, taxon):
    rows = [row for row in report["intervals"] if row["taxon"] == taxon]
    return [row["grains_per_m3"] for row in rows if row["basis"] == "audited"]


def test_each_day_keeps_only_its_own_taxa(released):
    then, today = recorded("facts")["station"]["figures"][REPORT], released.exine.json(REPORT)
    for taxon, absent_on in {"Betula": 1, "Poaceae": 0}.items():
        assert audited(then, taxon)[absent_on] > 0
        assert audited(today, taxon)[absent_on] == 0
        assert audited(today, taxon)[1 - absent_on] > 0
    pollen = np.subtract(audited(then, "total"), audited(then, "Alternaria"))
    assert audited(today, "total") == pytest.approx(pollen, rel=0.1)
