"""The shipped model, its refusal of strange slides, and the page on which a slide is checked."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from exine.runtime.glomeruli.annotations import read_annotated_slides, read_outlines
from exine.runtime.glomeruli.settings import SHIPPED
from support.browser import IN_A_BROWSER, chromium, fits_the_screen
from support.kidney import drawn, write_slide


def test_the_shipped_model_is_small_and_has_a_card_with_its_credit():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 10_000_000
    assert "HuBMAP" in (SHIPPED / "card.md").read_text()


def test_the_shipped_model_finds_glomeruli_in_another_stain(cli, real_data):
    Path("in").mkdir()
    for path in (real_data / "kidney/biopsies/train").glob("case-0[1-3].*"):
        shutil.copy(path, "in")
    [score] = cli.json("glomeruli eval in")["scores"]
    assert score["f1"] > 0.6
    assert score["lost_slides"] == 0


def test_skin_gets_no_count_and_no_outlines(cli, real_data):
    skin = real_data / "kidney/formats/aperio-skin.svs"
    refusal = cli.refusal(f"glomeruli detect {skin} --out skin.geojson")
    assert "gets no count" in refusal
    assert "exine glomeruli train" in refusal
    assert not Path("skin.geojson").exists()


def test_a_count_that_was_forced_is_not_resumed_as_a_true_one(cli):
    Path("in").mkdir()
    Image.fromarray(drawn()[..., [1, 0, 2]]).save("in/a.tif")  # In green.
    line = "glomeruli detect in --um-per-px 2 --out out"
    assert "gets no count" in cli.refusal(line)
    [row] = cli.json(f"{line} --count-anyway")["slides"]
    assert row["count"] is not None
    resumed = cli.run(f"{line} --count-anyway")
    files = (Path("out", name).read_text() for name in ("a.html", "summary.csv"))
    for output in row["warning"], resumed.stderr, *files:
        assert "Do not rely on the count" in output
    assert "gets no count" in cli.refusal(line)
    assert Path("out/summary.csv").read_text().splitlines()[1].startswith("a.tif,,")


def test_results_of_a_version_without_pages_are_not_done_again(cli, model):
    write_slide(Path("in/a.tif"))
    line = f"glomeruli detect in --model {model} --out out"
    cli(line)
    path = Path("out/.done/a.tif.json")
    record = json.loads(path.read_text())
    assert record["basis"].endswith("least_diameter_um=80.0, least_score=0.8), None)")
    del record["summary"]["familiar_share"]
    path.write_text(json.dumps(record))
    Path("out/a.html").unlink()
    Path("out/a.geojson").write_text("[]")
    assert cli.json(line)["slides"][0]["count"] == 3


def test_outlines_that_nobody_corrected_are_pointed_out(cli, model, caplog):
    write_slide(Path("in/a.tif"))
    cli(f"glomeruli detect in/a.tif --model {model} --out in/a.geojson")
    read_annotated_slides(Path("in"))
    assert "just as exine wrote it" in caplog.text


class TestInABrowser:
    pytestmark = IN_A_BROWSER

    def test_the_page_stands_alone_and_shows_near_misses_before_what_is_sure(self, cli, model):
        write_slide(Path("<i>a.tif"))
        options = f"--model {model} --least-diameter-um 150"
        cli(f"glomeruli detect <i>a.tif {options} --out a.html --out a.geojson")
        with chromium() as browser:
            page, asked = browser.new_page(viewport={"width": 360, "height": 700}), []
            page.on("request", lambda request: asked.append(request.url))
            page.goto(Path("a.html").resolve().as_uri())
            assert page.inner_text("h1") == "Glomeruli in <i>a.tif"
            assert len(asked) == 1
            assert fits_the_screen(page)
            widths = page.locator("img").evaluate_all("all => all.map(it => it.naturalWidth)")
            captions = page.locator("figcaption").all_inner_texts()
        assert len(widths) == 4
        assert all(widths)
        sizes_um = {it.split(",")[0]: int(it.split(",")[1].split()[0]) for it in captions}
        assert next(iter(sizes_um)) == "Not counted"
        assert sizes_um == pytest.approx({"Not counted": 135, "No. 1": 160, "No. 2": 200}, abs=9)
        assert len(read_outlines(Path("a.geojson"))) == 2
