import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from exine.runtime.glomeruli.annotations import read_outlines
from exine.runtime.glomeruli.detector import FoundGlomeruli, GlomerulusDetector
from support.kidney import (
    DISCS_UM,
    annotate,
    disc,
    drawn,
    feature,
    write_annotated_slide,
    write_slide,
)


def table(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def analysed(monkeypatch):
    """The names of the slides that the detector has been run on."""
    names, detect = [], GlomerulusDetector.detect

    def noted(self, tissue, on_progress, **options):
        if tissue.slide.path.name == "interrupt.tif" and "interrupt.tif" not in names:
            names.append("interrupt.tif")
            raise KeyboardInterrupt
        names.append(tissue.slide.path.name)
        return detect(self, tissue, on_progress, **options)

    monkeypatch.setattr(GlomerulusDetector, "detect", noted)
    return names


def without(modules, *arguments):
    """The command, in a Python that lacks some modules."""
    code = f"import sys; sys.modules.update(dict.fromkeys({modules})); "
    code += "from exine.cli.main import main; main()"
    command = [sys.executable, "-c", code, "glomeruli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_detect_writes_qupaths_geojson_and_needs_no_torch(model, tmp_path):
    slide, out = write_slide(tmp_path / "a.tif"), tmp_path / "new/a.geojson"
    done = without(["torch"], "detect", slide, "--model", model, "--out", out, "--json")
    assert json.loads(done.stdout)["slides"][0]["count"] == 3, done.stderr
    collection = json.loads(out.read_text())
    assert collection["type"] == "FeatureCollection"
    for each in collection["features"]:
        [ring] = each["geometry"]["coordinates"]
        assert (each["geometry"]["type"], ring[0]) == ("Polygon", ring[-1])
        assert each["properties"]["objectType"] == "annotation"
        assert each["properties"]["classification"]["name"] == "Glomerulus"
    assert [it["properties"]["name"] for it in collection["features"]] == ["1", "2", "3"]
    diameters = [it["properties"]["measurements"]["Diameter µm"] for it in collection["features"]]
    assert diameters == pytest.approx([130, 160, 200], abs=5)


def test_a_missing_extra_is_named():
    done = without(["shapely"], "detect", "a.svs", "--model", "m", "--out", "a.geojson")
    assert done.stderr.endswith("run: pip install '.[slides]'\n")
    assert "Traceback" not in done.stderr


def test_every_kind_of_result(cli, model):
    write_slide(Path("a.tif"))
    cli(f"glomeruli detect a.tif --model {model} --out a.xml --out a.csv --out a.png")
    assert len(read_outlines(Path("a.xml"))) == 3
    [row] = table("a.csv")
    figures = [float(row[it]) for it in ("tissue_mm2", "density_per_mm2", "mean_diameter_um")]
    assert figures == pytest.approx([1.12, 3 / 1.12, 163.3], rel=0.05)
    assert (0, 170, 0) in [colour for _, colour in Image.open("a.png").getcolors(10**6)]


@pytest.mark.parametrize("option", ["", "--count-anyway"])
def test_a_slide_on_which_no_tissue_is_found_gets_no_count(cli, model, option):
    write_slide(Path("in/glass.tif"), tissue=None, discs=[])
    write_slide(Path("in/dark.tif"), tissue=None, discs=[], glass=(0, 0, 0))
    Image.fromarray(drawn() // 12 + 220).save("in/faded.tif")
    done = cli.run(f"glomeruli detect in --model {model} --um-per-px 2 --out out {option}")
    assert done.stdout.count("no count") == 3
    for row in table("out/summary.csv"):
        assert (row["count"], "no tissue was found" in row["error"]) == ("", True)
    assert [path.name for path in Path("out").glob("[!.]*")] == ["summary.csv"]


def test_an_earlier_zero_without_tissue_is_not_resumed(cli, model):
    write_slide(Path("in/a.tif"))
    line = f"glomeruli detect in --model {model} --out out"
    cli(line)
    path = Path("out/.done/a.tif.json")
    record = json.loads(path.read_text())
    record["summary"] |= {"count": 0, "tissue_mm2": 0.0}
    path.write_text(json.dumps(record))
    assert cli.json(line)["slides"][0]["count"] == 3


def test_tissue_without_glomeruli_has_a_count_of_zero(cli, model):
    write_slide(Path("a.tif"), discs=[])
    [row] = cli.json(f"glomeruli detect a.tif --model {model} --out results")["slides"]
    assert (row["count"], row["density_per_mm2"]) == (0, 0)
    assert read_outlines(Path("results/a.geojson")) == read_outlines(Path("results/a.xml")) == []


def test_a_folder_goes_on_past_broken_files(cli, model):
    whole = write_slide(Path("in/3.tif")).read_bytes()
    Path("in/1.svs").write_bytes(whole[: len(whole) // 2])
    Path("in/2.ndpi").symlink_to("gone")
    write_slide(Path("in/10.tif"), states_scale=False)
    assert "3 of 4 slides failed" in cli.refusal(f"glomeruli detect in --model {model} --out out")
    rows = table("out/summary.csv")
    assert [row["count"] for row in rows] == ["", "", "3", ""]
    for row, cause in zip(rows, ["truncated", "No such file", "", "--um-per-px"], strict=True):
        assert cause in row["error"]
    assert [row["number"] for row in table("out/3-glomeruli.csv")] == ["1", "2", "3"]


def test_a_folder_resumes_and_redoes_only_what_changed(cli, model, analysed):
    for name in "a", "interrupt", "z":
        write_slide(Path(f"in/{name}.tif"))
    line = f"glomeruli detect in --model {model} --out out"
    assert cli.run(line).exit_code != 0
    assert [row["count"] for row in table("out/summary.csv")] == ["3", "", ""]
    cli(line)
    assert analysed == ["a.tif", "interrupt.tif", "interrupt.tif", "z.tif"]
    write_slide(Path("in/a.tif"), discs=DISCS_UM[:1])
    Path("out/z.xml").unlink()
    cli(line)
    assert analysed[4:] == ["a.tif", "z.tif"]
    assert [row["count"] for row in table("out/summary.csv")] == ["1", "3", "3"]
    cli(f"{line} --least-diameter-um 180")
    assert [row["count"] for row in table("out/summary.csv")] == ["0", "1", "1"]
    assert table("out/summary.csv")[0]["least_diameter_um"] == "180.0"


def test_a_run_that_fails_loses_no_result_and_passes_none_off_as_its_own(cli, model, analysed):
    write_slide(Path("in/a.tif"), states_scale=False)
    line = f"glomeruli detect in --model {model} --out out"
    cli(f"{line} --um-per-px 2")
    before = {path: path.read_bytes() for path in Path("out").glob("[!.]*")}
    assert "must lie between" in cli.refusal(f"{line} --um-per-px 25")
    assert table("out/summary.csv")[0]["count"] == "3"
    assert "no usable scale" in cli.refusal(line)
    assert table("out/summary.csv")[0]["count"] == ""
    cli(f"{line} --um-per-px 2")
    assert {path: path.read_bytes() for path in Path("out").glob("[!.]*")} == before
    assert analysed == ["a.tif"]


def test_the_summary_keeps_failed_slides_and_those_after_an_interruption(cli, model, analysed):
    write_slide(Path("in/z.tif"))
    Path("in/bad.tif").write_bytes(b"")
    options = f"--model {model} --out out"
    cli.refusal(f"glomeruli detect in {options}")
    cli(f"glomeruli detect in/z.tif {options}")
    assert [bool(row["error"]) for row in table("out/summary.csv")] == [True, False]
    Path("in/bad.tif").unlink()
    write_slide(Path("in/interrupt.tif"))
    assert cli.run(f"glomeruli detect in {options}").exit_code != 0
    counts = {row["slide"]: row["count"] for row in table("out/summary.csv")}
    assert counts == {"interrupt.tif": "", "z.tif": "3"}


def test_slides_of_one_stem_keep_their_results_apart(cli, model):
    write_slide(Path("in/a.tif"))
    write_slide(Path("in/a.tiff"), discs=[])
    cli(f"glomeruli detect in --model {model} --out out")
    assert [len(read_outlines(Path(f"out/a.{it}.geojson"))) for it in ("tif", "tiff")] == [3, 0]
    cli(f"glomeruli detect in/a.tif --model {model} --out out --least-diameter-um 180")
    assert len(read_outlines(Path("out/a.tif.geojson"))) == 1


def test_a_slides_name_is_no_formula_in_a_spreadsheet(cli, model):
    write_slide(Path("in/=1+1,[red].tif"))
    cli(f"glomeruli detect in --model {model} --out out")
    for name in "summary.csv", "=1+1,[red]-glomeruli.csv":
        assert table(f"out/{name}")[0]["slide"] == "'=1+1,[red].tif"


def test_what_somebody_drew_is_never_replaced(cli, model):
    before = write_annotated_slide(Path("in/a.tif")).with_suffix(".geojson").read_bytes()
    line = f"glomeruli detect in/a.tif --model {model} --out"
    assert "did not write" in cli.refusal(f"{line} in/a.geojson")
    assert "folder of their own" in cli.refusal(f"{line} in")
    assert ".geojson" in cli.refusal(f"{line} a.gejson")
    assert Path("in/a.geojson").read_bytes() == before
    cli(f"{line} own.geojson")
    cli(f"{line} own.geojson")


@pytest.mark.parametrize(("out", "file"), [("out", "out/a.geojson"), ("a.xml", "a.xml")])
def test_a_result_that_somebody_corrected_is_never_replaced(cli, model, out, file):
    write_slide(Path("in/a.tif"))
    line = f"glomeruli detect in/a.tif --model {model} --out {out}"
    cli(line)
    corrected = Path(file).read_text().replace("Glomerulus", "Sclerotic", 1)
    Path(file).write_text(corrected)
    assert "changed since" in cli.refusal(f"{line} --least-score 0.5")
    assert Path(file).read_text() == corrected


def test_eval_scores_a_model_or_its_files_alike(cli, model):
    write_annotated_slide(Path("in/a.tif"))
    annotate(write_slide(Path("in/b.tif"), discs=DISCS_UM[:2]), feature(disc(600, 400, 40)))
    [score] = cli.json(f"glomeruli eval in --model {model}")["scores"]
    assert (score["precision"], score["recall"], score["f1"]) == pytest.approx((0.6, 0.75, 2 / 3))
    cli(f"glomeruli detect in --model {model} --out out")
    [written] = cli.json("glomeruli eval in --found out")["scores"]
    assert written == pytest.approx(score | {"least_score": None})
    lines = cli(f"glomeruli eval in --model {model} --vote-share 0.5 --vote-share 1").splitlines()
    assert [line.split()[:2] for line in lines[2:]] == [["0.500", "3"], ["1.000", "0"]]
    assert "neither with --model" in cli.refusal(f"glomeruli eval in --found out --model {model}")


def test_eval_takes_only_the_glomeruli_of_another_programs_files(cli):
    write_annotated_slide(Path("in/a.tif"), [(400, 400, 80)])
    Path("found").mkdir()
    annotate(
        Path("found/a.tif"), feature(disc(200, 200, 40)), feature(disc(500, 300, 40), "Artery")
    )
    assert "several classes" in cli.refusal("glomeruli eval in --found found")
    [score] = cli.json("glomeruli eval in --found found --class Glomerulus")["scores"]
    assert (score["found"], score["false"]) == (1, 0)


def test_slides_that_come_one_by_one_all_stay_in_the_folder(cli, model):
    write_slide(Path("in/a.tif"))
    write_slide(Path("in/a.tiff"), discs=DISCS_UM[:1])
    for name in "a.tif", "a.tiff", "a.tif":
        cli(f"glomeruli detect in/{name} --model {model} --out out")
    counts = {row["slide"]: row["count"] for row in table("out/summary.csv")}
    assert counts == {"a.tif": "3", "a.tiff": "1"}
    assert [len(read_outlines(Path(f"out/{it}.geojson"))) for it in ("a", "a.tiff")] == [3, 1]


@pytest.mark.parametrize("first_is_now", ["first", "archive"])
def test_another_folders_slide_of_the_same_name_replaces_no_result(cli, model, first_is_now):
    write_slide(Path("first/a.tif"))
    write_slide(Path("second/a.tif"), discs=[])
    cli(f"glomeruli detect first --model {model} --out out")
    Path("first").rename(first_is_now)
    cli.refusal(f"glomeruli detect second --model {model} --out out")
    earlier, refused = table("out/summary.csv")
    assert earlier["count"] == "3"
    assert "has the same name" in refused["error"]
    assert len(read_outlines(Path("out/a.geojson"))) == 3
    cli(f"glomeruli detect {first_is_now} --model {model} --out out --least-diameter-um 180")
    assert [row["count"] for row in table("out/summary.csv")] == ["1"]
    Path("out/a.geojson").unlink()
    cli(f"glomeruli detect second --model {model} --out out")


def test_a_rerun_goes_on_past_a_slide_that_is_gone(cli, model):
    write_slide(Path("in/b.tif"))
    Path("in/a.tif").symlink_to(write_slide(Path("a.tif")).resolve())
    cli(f"glomeruli detect in --model {model} --out out")
    Path("a.tif").unlink()
    assert "1 of 2 slides failed" in cli.refusal(f"glomeruli detect in --model {model} --out out")


def test_a_correction_that_is_saved_during_the_analysis_stays(cli, model, monkeypatch):
    write_slide(Path("a.tif"))

    def correct(*_, **__):
        Path("a.geojson").write_text("[]")
        return FoundGlomeruli([], [], None, is_lost=False)

    monkeypatch.setattr(GlomerulusDetector, "detect", correct)
    cli.refusal(f"glomeruli detect a.tif --model {model} --out a.geojson")
    assert Path("a.geojson").read_text() == "[]"
