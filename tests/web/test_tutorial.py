"""Follows docs/tutorial.md: its commands as they are written, and its steps in the pages."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.browser import IN_A_BROWSER, PATIENCE_MS
from support.commands import InProcess

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text(encoding="utf-8")

pytestmark = [
    *IN_A_BROWSER,
    pytest.mark.skipif(
        not os.environ.get("EXINE_TEST_BROWSER"), reason="slow: .ci/browser runs it"
    ),
]


@pytest.fixture(autouse=True)
def terminal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("EXINE_CONFIG", str(tmp_path / "no-station.toml"))
    monkeypatch.setenv("EXINE_WEB_PORT", "0")


def run(block):
    return subprocess.check_output(["bash", "-ec", block], text=True)


@contextmanager
def left_running(block):
    """Gives the address that the command prints, and ends it as Ctrl-C does."""
    with subprocess.Popen(
        ["bash", "-ec", block], stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            yield next(found[0] for line in process.stderr if (found := re.search("http:.*", line)))
        finally:
            os.killpg(process.pid, signal.SIGINT)
            assert "Traceback" not in process.communicate()[1]


def choose(page, *names):
    for name in names:
        assert f"**{name}**" in TUTORIAL
        # A count may follow the name, and a key may stand before it.
        words = re.compile(rf"^\W*{name}\s*\d*$")
        page.get_by_role("link", name=words).or_(
            page.get_by_role("button", name=words)
        ).first.click()
        page.wait_for_load_state()


def look_at_the_grains(page):
    choose(page, "Drums", "demo-0", "Look at the grains")
    expect(page.locator("#tiles figure").first).to_contain_text("unidentified")
    choose(page, "Not pollen")
    expect(page.locator("#tiles figure").first).to_contain_text("Not pollen")


def draw_the_sample(page):
    choose(page, "Drums", "demo-0", "Draw a sample")
    for name, number in re.findall(r"\*\*([\w ]+)\*\* to (\d+)", TUTORIAL):
        page.get_by_label(name).fill(number)
    choose(page, "Draw")
    expect(page.locator("#tiles figure")).to_have_count(40)
    page.wait_for_load_state()  # The keys need the page's script.


def answer(page, grain_ids):
    """The test has no eye for spikes, so it calls every fourth grain ragweed."""
    digits, grains = {}, 0
    shown = page.locator("#tiles figure").evaluate_all("all => all.map(it => +it.dataset.id)")
    for grain_id in shown:
        if grain_id not in grain_ids:
            page.keyboard.press("x")
            continue
        taxon = "Betula" if grains % 4 else "Ambrosia"
        grains += 1
        page.keyboard.type(digits.get(taxon, f"t{taxon}\n"))
        if taxon not in digits:
            digits[taxon] = page.locator(f'#keys [data-label="{taxon}"] kbd').inner_text()
    expect(page.locator("#tiles [data-person]")).to_have_count(len(shown))
    choose(page, "Go on", "Look for missed grains")
    for number in (1, 2):
        expect(page.locator("h1")).to_contain_text(f"Whole field {number} of 2")
        page.wait_for_load_state()
        choose(page, "No grain is missing")
    expect(page.get_by_text("is in force")).to_be_visible()


def daily_means(printed):
    return {
        taxon: (float(mean), basis)
        for taxon, mean, basis in re.findall(r"\+00:00 +(\w+) +([\d.]+) .*meter +(\w+)", printed)
    }


def test_the_tutorial_leads_from_the_demo_to_a_bulletin(browser, tmp_path):
    scan, report, serve, publish = re.findall(r"^```\w*\n(.*?)^```", TUTORIAL, re.M | re.S)
    planted, counted = map(int, re.search(r"Total +(\d+) +(\d+)", run(scan)).groups())
    assert counted == pytest.approx(planted, rel=0.03)
    total, basis = daily_means(run(report))["total"]
    assert basis == "automatic"

    exine = InProcess(tmp_path / "tutorial")
    candidates = exine.json("grain list --slide demo-0-0")
    page = browser.new_page()
    page.set_default_timeout(PATIENCE_MS)
    with left_running(serve) as url:
        page.goto(url)
        expect(page.get_by_text("No motorised microscope is set up")).to_be_visible()
        look_at_the_grains(page)
        draw_the_sample(page)
        answer(page, {it["id"] for it in candidates if it["label"] != "not-pollen"})

    audited = daily_means(run(publish))
    assert {basis for _, basis in audited.values()} == {"audited"}
    # The answers agreed with the model about what is pollen, so the total stays.
    assert audited["total"][0] == pytest.approx(total, rel=0.02)
    assert audited["Ambrosia"][0] + audited["Betula"][0] == pytest.approx(total, rel=0.02)

    page.goto((tmp_path / "bulletin.html").as_uri())
    for words in ("City clinic", "These values are simulated"):
        expect(page.locator("body")).to_contain_text(words)
    for taxon in ("Ambrosia", "Betula"):
        days = page.locator("tr", has_text=taxon).first.locator("td").all_inner_texts()[:7]
        assert days[:6] == ["not measured"] * 6
        mean, level = days[6].split(maxsplit=1)
        assert float(mean) == pytest.approx(audited[taxon][0], abs=1)
        assert level == "high"
    in_workbook = exine("import pollen.xlsx --site copy --timezone UTC --dry-run")
    assert "Ambrosia" in in_workbook
    assert "Betula" in in_workbook
