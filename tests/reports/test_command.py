import csv
import io

import pytest

from support.commands import InProcess
from support.site_store import scan


def test_table_json_and_csv_agree(site_store):
    first, _ = site_store.slides(stop="2026-04-08 00:00")
    scan(site_store, first, [1] * 99 + [(1, "=[bold]1+1")], taxa=["Betula", "=[bold]1+1"])
    run, line = InProcess(site_store.data_dir), "report counts --site ROOF --step day"
    records = run.json(line)["intervals"]
    cells = list(csv.DictReader(io.StringIO(run(f"{line} --csv"))))
    assert [row["taxon"] for row in cells[:4]] == ["total", "'=[bold]1+1", "Betula", "unidentified"]
    assert records[0]["start"] == cells[0]["start"] == "2026-04-06T00:00:00+00:00"
    assert records[0]["grains_per_m3"] == float(cells[0]["grains_per_m3"])
    assert records[0]["grains_per_m3"] == pytest.approx(54.0123, abs=1e-4)
    assert (records[4]["grains_per_m3"], cells[4]["grains_per_m3"]) == (None, "")
    table = run(line).splitlines()
    assert (
        " ".join(table[2].split()[2:])
        == "total 54.0 43.9 - 65.7 100 86.40 1.8514 trap-meter automatic"
    )
    assert "=[bold]1+1" in table[3]
    assert table[6].split()[2:] == ["total", "not-scanned"]


def test_the_installed_command(exine):
    assert "no exine database" in exine.refusal("report", "counts", "--site", "roof")
    assert not exine.data_dir.exists()
    exine("site", "add", "roof", "--timezone", "UTC")
    assert "Did you mean 'roof'" in exine.refusal("report", "counts", "--site", "rooof")
    assert exine.json("report", "counts", "--site", "roof")["intervals"] == []
