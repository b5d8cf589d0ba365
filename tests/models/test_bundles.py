import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from exine.core.errors import InputError
from exine.export.recipe import read_recipe
from exine.runtime.inference.bundle import copy_bundle, read_bundle, write_bundle
from exine.runtime.pollen.model import SHIPPED, load_model, model_in_use, use_model
from exine.runtime.pollen.settings import PollenSettings
from support.commands import InProcess


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "copy")


def edit(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda it: it.update(format_version=99, novelty=1), "Upgrade exine"),
        (lambda it: it.update(task="glomeruli"), "is for glomeruli"),
        (lambda it: it["settings"].update(pollen_treshold=0.5), "pollen_threshold"),
        (lambda it: it["graphs"].pop("detector"), "lacks the graph"),
        (lambda it: it["arrays"].update({"../secret": "0"}), "arrays"),
    ],
)
def test_a_wrong_manifest_is_refused(copy, change, message):
    edit(copy, change)
    with pytest.raises(InputError, match=message):
        load_model(copy, device="cpu")


@pytest.mark.parametrize("name", ["judge.onnx", "manifest.json"])
def test_a_truncated_file_is_refused(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:100])
    with pytest.raises(InputError, match=name):
        load_model(copy, device="cpu")


def test_a_run_with_a_damaged_recipe_is_refused(tmp_path):
    (tmp_path / "recipe.json").write_bytes(b'{"\xe9')
    with pytest.raises(InputError, match="not JSON"):
        read_recipe(tmp_path)


def test_pickled_arrays_are_never_loaded(copy, tmp_path):
    bundle = read_bundle(copy, "pollen")
    arrays = {"head": {"centres": np.array([{}], object)}}
    settings = bundle.settings(PollenSettings)
    write_bundle(tmp_path / "odd", "pollen", settings, bundle.graph_files, "", arrays)
    with pytest.raises(InputError, match="plain arrays"):
        load_model(tmp_path / "odd", device="cpu")


def test_identity_follows_the_settings_and_not_the_place(copy):
    shipped = read_bundle(SHIPPED, "pollen").identity
    assert read_bundle(copy, "pollen").identity == shipped
    edit(copy, lambda it: it["settings"].update(pollen_threshold=0.123))
    assert read_bundle(copy, "pollen").identity != shipped


def test_use_installs_a_copy_and_keeps_the_former_model(copy, tmp_path):
    data_dir = tmp_path / "data"
    exine = InProcess(data_dir)
    assert model_in_use(data_dir) is None
    edit(copy, lambda it: it["settings"].update(pollen_threshold=0.123))
    own = exine.json(f"model use {copy}")["identity"]
    shutil.rmtree(copy)
    assert "not a model bundle" in exine.refusal(f"model use {copy}")
    assert read_bundle(model_in_use(data_dir), "pollen").identity == own
    assert exine.json("model use shipped")["identity"] == read_bundle(SHIPPED, "pollen").identity
    assert read_bundle(data_dir / "former-models" / own, "pollen").identity == own


def test_a_folder_with_other_files_is_never_replaced(copy):
    bundle = read_bundle(copy, "pollen")
    (copy / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt"):
        write_bundle(copy, "pollen", bundle.settings(PollenSettings), bundle.graph_files, "")
    assert (copy / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["manifest.json", "notes.txt", "judge.onnx"])
def test_a_damaged_model_in_use_is_replaced_and_set_aside(tmp_path, name):
    use_model(SHIPPED, tmp_path)
    (tmp_path / "model" / name).write_text("mine")
    assert use_model(SHIPPED, tmp_path).identity == read_bundle(tmp_path / "model", None).identity
    assert [path.read_text() for path in tmp_path.glob(f"former-models/set*/{name}")] == ["mine"]


def test_a_kill_at_any_step_of_a_replacement_leaves_the_old_model_or_the_new(copy, tmp_path):
    edit(copy, lambda manifest: manifest["settings"].update(pollen_threshold=0.9))
    old, new, out = read_bundle(copy, None), read_bundle(SHIPPED, None), tmp_path / "models/out"
    script = f"""
import itertools, os, sys
from pathlib import Path
from exine.runtime.inference.bundle import copy_bundle, read_bundle
new = read_bundle(Path({str(SHIPPED)!r}), None)
for last_step in map(int, sys.stdin):
    if not os.fork():
        steps = itertools.count()
        changes = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "ctypes.dlsym")
        sys.addaudithook(lambda it, _: it in changes and next(steps) == last_step and os._exit(9))
        copy_bundle(new, Path({str(out)!r}))
        os._exit(0)
    print(os.wait()[1], flush=True)
"""
    left, pipes = [], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as writer:
        for last_step in range(40):
            copy_bundle(old, out)
            assert list(out.parent.iterdir()) == [out]
            print(last_step, file=writer.stdin, flush=True)
            if int(writer.stdout.readline()) == 0:
                break
            assert out.is_dir()
            left.append(read_bundle(out, None).identity)
    assert set(left) == {old.identity, new.identity}


def test_a_replacement_that_is_cut_short_leaves_the_former_model_in_use(
    copy, tmp_path, monkeypatch
):
    edit(copy, lambda manifest: manifest["settings"].update(pollen_threshold=0.9))
    own = use_model(copy, tmp_path / "data").identity
    rename = Path.rename

    def fail_at_the_last(path, target):
        if target.name == "model":
            raise OSError("The power failed.")
        return rename(path, target)

    with monkeypatch.context() as patched:
        patched.setattr("exine.runtime.inference.bundle.exchange", lambda *_: False)
        patched.setattr(Path, "rename", fail_at_the_last)
        with pytest.raises(OSError, match="power"):
            use_model(SHIPPED, tmp_path / "data")
    assert read_bundle(model_in_use(tmp_path / "data"), None).identity == own
    assert read_bundle(tmp_path / "data/model", None).identity == own
    use_model(SHIPPED, tmp_path / "data")
    assert sorted(path.name for path in (tmp_path / "data").iterdir()) == ["former-models", "model"]
