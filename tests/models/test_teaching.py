import subprocess
import sys

import numpy as np
import pytest

from exine.runtime.pollen import teaching
from exine.runtime.pollen.head import Examples, fit_head
from exine.runtime.pollen.labelled_crops import folder_crops, label_of
from exine.runtime.pollen.model import PollenModel
from support.commands import InProcess
from support.drawn_crops import crop, save

KINDS = {
    "Betula": lambda seed: crop("grain", 20 + seed % 3, seed),
    "Poaceae": lambda seed: crop("grain", 48 + seed % 3, seed),
    "Debris": lambda seed: crop("bubble", 25 + seed % 9, seed),
}


def crops(folder, kinds, seeds=range(8)):
    for label, draw in kinds.items():
        for seed in seeds:
            save(folder / label / f"{seed}.png", draw(seed))
    return folder


def taught_on(folder, kinds, model=None):
    labelled = folder_crops(crops(folder / "crops", kinds), 0.5)
    teaching.teach(model or PollenModel(device="cpu"), labelled, folder / "model")
    return PollenModel(folder / "model", device="cpu")


def names(model, draw):
    return [model.name(draw(seed), 0.5).label for seed in range(100, 105)]


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    return taught_on(tmp_path_factory.mktemp("taught"), KINDS)


def test_names_new_crops_of_what_was_taught(taught):
    assert taught.taxa == ("Betula", "Poaceae")
    for label, draw in KINDS.items():
        assert names(taught, draw).count(label.replace("Debris", "not-pollen")) >= 4


def test_tight_and_wide_crops_get_the_same_name(taught):
    wide = crop("grain", 48, 200, margin_px=40)
    assert taught.name(wide, 0.5).label == taught.name(wide[48:-48, 48:-48], 0.5).label == "Poaceae"


def test_untaught_debris_stays_rejected_when_only_pollen_is_taught(tmp_path):
    model = taught_on(tmp_path, {"Betula": KINDS["Betula"]})
    assert set(names(model, KINDS["Debris"])) == {"not-pollen"}
    assert set(names(model, lambda seed: crop("spore", 25, seed))) == {"not-pollen"}
    assert set(names(model, KINDS["Poaceae"])) == {"unidentified"}


def test_teaching_overrules_the_shipped_model_both_ways(tmp_path):
    spore = lambda seed: crop("spore", 28, seed)  # noqa: E731
    model = taught_on(tmp_path, {"Odd": spore, "not-pollen": KINDS["Poaceae"]})
    assert names(model, spore).count("Odd") >= 4
    # No accepted pollen was shown, so only close matches of the debris are rejected.
    assert names(model, KINDS["Poaceae"]).count("not-pollen") >= 3
    assert "not-pollen" not in names(model, KINDS["Betula"])


def test_debris_alone_can_be_taught(tmp_path):
    model = taught_on(tmp_path, {"debris": KINDS["Debris"]})
    assert model.taxa == ()
    assert set(names(model, KINDS["Betula"])) == {"unidentified"}


def test_later_teaching_adds_and_corrects(taught, tmp_path):
    model = taught_on(tmp_path, {"Zea": KINDS["Poaceae"], "betula": KINDS["Betula"]}, taught)
    assert model.taxa == ("Betula", "Zea")
    assert model.identity != taught.identity
    assert model.embedding_network == taught.embedding_network != ""


def test_a_large_label_is_thinned_before_a_small_one(tmp_path, monkeypatch):
    monkeypatch.setattr(teaching, "MOST_EXAMPLES", 7)
    crops(tmp_path / "crops", {"Betula": KINDS["Betula"]})
    labelled = folder_crops(crops(tmp_path / "crops", {"Zea": KINDS["Poaceae"]}, range(2)), 0.5)
    reports = teaching.teach(PollenModel(device="cpu"), labelled, tmp_path / "model")
    assert [(each.given, each.used) for each in reports] == [(8, 5), (2, 2)]


def test_teaching_the_same_crops_again_loses_none(tmp_path, monkeypatch):
    monkeypatch.setattr(teaching, "MOST_EXAMPLES", 16)
    kinds = {name: KINDS[name] for name in ("Betula", "Poaceae")}
    model = taught_on(tmp_path, kinds)
    reports = teaching.teach(model, folder_crops(tmp_path / "crops", 0.5), tmp_path / "again")
    assert [each.used for each in reports] == [8, 8]


@pytest.mark.parametrize("name", ["Non-pollen", "no pollen", "NotPollen", "not_pollen", "DEBRIS "])
def test_no_spelling_of_a_rejection_becomes_a_taxon(name):
    assert label_of(name) == "not-pollen"


def test_linked_folders_are_read_once_and_system_folders_never(tmp_path):
    folder = crops(tmp_path / "crops", KINDS, range(1))
    elsewhere = crops(tmp_path, {"more": KINDS["Betula"]}, range(2)) / "more"
    for name, target in {"more": elsewhere, "again": elsewhere, "up": folder}.items():
        (folder / "Betula" / name).symlink_to(target)
    (folder / "System Volume Information").mkdir()
    labels = [each.label for each in folder_crops(folder, 0.5)]
    assert labels == ["Betula"] * 3 + ["not-pollen", "Poaceae"]


def test_a_name_that_is_not_utf_8_is_printed(tmp_path):
    save(tmp_path / "crops/b\udce9.png", KINDS["Betula"](0))
    assert "b\ufffd.png" in InProcess(tmp_path)(f"model name {tmp_path}/crops --um-per-px 0.5")


def test_halfway_between_two_taxa_or_far_from_both_is_unidentified():
    cloud = np.random.default_rng(0).normal(0, 0.1, (20, 30))
    first = np.eye(30)[0] * 0.5
    examples = Examples(
        np.vstack([cloud + first, -cloud - first]), np.ones(40), np.repeat(["A", "B"], 20)
    )
    head, left_out = fit_head(examples, ("A", "B"))
    labels, _ = head.decide(np.array([first, -first, 0 * first, first + 1]), "AB")
    assert labels == ["A", "B", "unidentified", "unidentified"]
    assert (np.array(left_out) == examples.labels).mean() > 0.9


def test_the_commands_work_without_torch(tmp_path):
    folder = crops(tmp_path / "crops", KINDS, range(3))
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["torch", "timm", "onnx", "supervision"]))
from exine.cli.main import app
model = {str(tmp_path / "model")!r}
scale = "--um-per-px=0.5"
app(["model", "teach", {str(folder)!r}, scale, "--out", model], standalone_mode=False)
app(["model", "name", {str(folder / "Poaceae/1.png")!r}, scale, "--model", model, "--json"])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert '"taxon": "Poaceae"' in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "Betula/0.png").write_bytes(b"\x89PNG"), "0.png"),
        (lambda folder: (folder / "Empty").mkdir(), "Empty holds no picture"),
        (lambda folder: (folder / "Betula").rename(folder / "Total"), "cannot be a label"),
        (
            lambda folder: save(folder / "Betula/wide.png", np.zeros((9, 2000, 3), np.uint8)),
            "too large",
        ),
    ],
)
def test_bad_crops_are_refused_and_leave_no_model(tmp_path, spoil, message):
    spoil(crops(tmp_path / "crops", {"Betula": KINDS["Betula"]}, range(2)))
    line = f"model teach {tmp_path}/crops --um-per-px 0.5 --out {tmp_path}/model"
    assert message in InProcess(tmp_path / "data").refusal(line)
    assert not (tmp_path / "model").exists()
