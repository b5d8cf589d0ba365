import csv
import random
import shutil
import zipfile

import numpy as np
import pytest

from exine.core.errors import InputError
from exine.core.findings import FieldResult
from exine.core.spreadsheets import as_text, from_text
from exine.export import crop_sources
from exine.export.crop_export import export_crops
from exine.export.crop_sources import open_crops
from exine.export.crop_table import TABLE_NAME, TableLayout
from exine.runtime.store.journal import Signature
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.scans import scans
from exine.runtime.store.scans.pictures import sharpest_crop
from exine.runtime.taxa.editing import add_taxon
from support.commands import InProcess
from support.drawn_crops import crop, save
from support.site_store import SiteStore, begin, candidate, sweeps

LABELS = ["=Thymbra", "'=quoted", 'Bétula, "x"; y', "not-pollen"]


def scan_six_grains(store, slide):
    scan_id = begin(store, slide, sweeps()[:1])
    found = [candidate(0, 1 + seed / 2, 1.2, crops=(crop("grain", 24, seed),)) for seed in range(6)]
    scans.record_field(store, scan_id, FieldResult(0, 0, None, None, tuple(found)))
    scans.finish_scan(store, scan_id)
    return [each.id for each in scans.scan_candidates(store, scan_id)]


@pytest.fixture
def store(tmp_path):
    with SiteStore(tmp_path / "data") as store:
        [slide] = store.slides()
        grains = scan_six_grains(store, slide)
        label_grains(store, grains[:5], "Alnus", by=Signature("", "first"))
        for label in LABELS[:3]:
            add_taxon(store.data_dir, label, group="weed")
        for grain, label in zip(grains, [*LABELS, None], strict=False):
            label_grains(store, [grain], label, by=Signature("", "@second"))
        store.slide, store.grains = slide.name, grains
        yield store


def read(source, um_per_px=None, **layout):
    with open_crops(source, um_per_px, TableLayout(**layout)) as crops:
        return [(each.label, *each.read()) for each in crops]


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.fixture
def png(tmp_path):
    save(tmp_path / "set/images/a.png", crop("grain", 24, 0))
    return (tmp_path / "set/images/a.png").read_bytes()


@pytest.mark.parametrize("name", ["out", "out.zip"])
def test_an_export_is_read_back_unchanged_and_keeps_its_own_scale(store, tmp_path, name):
    export_crops(store, tmp_path / name)
    found = read(tmp_path / name, um_per_px=0.3)
    assert [label for label, _, _ in found] == LABELS
    for grain, (_, picture, um_per_px) in zip(store.grains, found, strict=False):
        assert np.array_equal(picture, sharpest_crop(store, grain)[0])
        assert um_per_px == 0.5
    with pytest.raises(InputError, match="exists"):
        export_crops(store, tmp_path / name)


def test_the_table_names_the_last_labeller_and_holds_no_formula(store, tmp_path):
    export_crops(store, tmp_path / "out", [(store.slide, "Corylus")])
    with (tmp_path / "out" / TABLE_NAME).open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["labelled_by"] for row in rows] == ["'@second"] * 4 + [""] * 2
    assert [rows[0]["label"], rows[-1]["label"]] == ["'=Thymbra", "Corylus"]
    assert {row["slide"] for row in rows} == {store.slide}


def test_quoting_for_spreadsheets_is_undone_exactly():
    rng = random.Random(0)
    for _ in range(500):
        name = "".join(rng.choices("'=+-@a", k=rng.randrange(5)))
        assert from_text(as_text(name)) == name
        assert not as_text(name).startswith(tuple("=+-@"))


def test_nothing_is_written_when_the_pictures_are_gone(store, tmp_path):
    for folder in [each for each in store.data_dir.iterdir() if each.is_dir()]:
        shutil.rmtree(folder)
    with pytest.raises(InputError, match="whose picture is kept"):
        export_crops(store, tmp_path / "new/out")
    assert not any((tmp_path / "new").iterdir())


def test_the_commands_pool_an_export_a_table_and_a_folder(store, tmp_path, png):
    exine = InProcess(store.data_dir)
    assert len(exine.json(f"grain export --out {tmp_path}/a.zip")) == 4
    (tmp_path / "list.csv").write_text("file;species\nimages/a.png;Zea\n")
    save(tmp_path / "own/Poaceae/b.png", crop("grain", 48, 1))
    reports = exine.json(
        f"model teach {tmp_path}/a.zip {tmp_path}/list.csv {tmp_path}/own --um-per-px 0.5 "
        f"--path-column file --label-column species --pictures {tmp_path}/set --out {tmp_path}/m"
    )
    assert {*LABELS, "Zea", "Poaceae"} == {each["label"] for each in reports}


@pytest.mark.parametrize(
    "text",
    [
        "path,label,um_per_px\nimages/a.png,Bétula,0.25\n",
        "My crops\n\nLabel;Path;um per px\r\n Bétula ;images\\a.png;0,25\r\n;;\r\n",
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, png, text):
    (tmp_path / "set/t.csv").write_bytes(text.encode("cp1252"))
    [(label, _, um_per_px)] = read(tmp_path / "set/t.csv")
    assert (label, um_per_px) == ("Bétula", 0.25)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("../set2/a.png,A,0.5", "Line 2: .* leaves the folder"),
        ("{tmp}/a.png,A,0.5", "leaves the folder"),
        ("images/b.png,A,0.5", "no picture 'images/b.png'"),
        ("images/a.png,,0.5", "A label needs"),
        ("images/a.png,A,", "no scale"),
        ("images/a.png,A,fine", "not a number"),
        ("images/a.png,A,0,5", "decimal comma"),
        ("images/a.png,A,0.5\nimages/a.png,B,0.5", "Line 3: .* another label"),
        ("", "no rows"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(tmp_path, png, rows, cause):
    (tmp_path / "set/t.csv").write_text("path,label,um_per_px\n" + rows.format(tmp=tmp_path))
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "set/t.csv")


@pytest.mark.parametrize("name", ["Betula/a.png", "crops/Betula/a.png", "crops\\Betula\\a.png"])
def test_a_zip_of_label_folders(tmp_path, png, name):
    source = zipped(tmp_path / "crops.zip", {name: png, "__MACOSX/._a.png": b""})
    assert [label for label, _, _ in read(source, 0.5)] == ["Betula"]


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"../a.png": b""}, "leaves the folder"),
        ({"a\\..\\..\\a.png": b""}, "leaves the folder"),
        ({"a/" * 30 + "a.png": b""}, "nested"),
        ({"a/a.png": bytes(2000)}, "over the limit"),
        (dict.fromkeys("abcd", b""), "over 3 files"),
        ({"other/Betula/a.png": b""}, "may be a label"),
        ({f"a/{TABLE_NAME}": b"", f"b/{TABLE_NAME}": b""}, "an export, not a label"),
    ],
)
def test_a_bad_zip_is_refused_with_the_cause(tmp_path, monkeypatch, members, cause):
    monkeypatch.setattr(crop_sources, "MAX_UNPACKED_BYTES", 1000)
    monkeypatch.setattr(crop_sources, "MAX_ZIP_FILES", 3)
    with pytest.raises(InputError, match=cause):
        read(zipped(tmp_path / "crops.zip", members), 0.5)


def test_half_a_zip_is_refused(tmp_path, png):
    source = zipped(tmp_path / "crops.zip", {"Betula/a.png": png})
    source.write_bytes(source.read_bytes()[:200])
    with pytest.raises(InputError, match="cannot be unpacked"):
        read(source, 0.5)


def test_a_lone_picture_is_not_taken_for_a_table(tmp_path, png):
    with pytest.raises(InputError, match="A picture has no label"):
        read(tmp_path / "set/images/a.png", 0.5)


def test_an_error_names_a_folder_whose_name_is_also_a_word_of_the_message(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "crops"
    folder.mkdir()
    source = folder.relative_to(tmp_path)
    with pytest.raises(InputError, match=r"^crops: "), open_crops(source, None, TableLayout()):
        pass
