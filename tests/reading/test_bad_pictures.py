"""`exine count` gives a reason, never a number, for a picture that could not show a grain."""

import json
import uuid

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from exine import GrainCounter, InputError
from exine.firmware_bridge.virtual.particles import draw_particle
from exine.runtime.pollen import slide_counting
from exine.runtime.pollen.reading import read_picture
from support.commands import InProcess
from support.tape_files import ome_scale

GRAINS, SCALE = 8, 0.42


def drawn_field():
    light = np.full((400, 720, 3), 215.0)
    for number in range(GRAINS):
        grain = draw_particle("grain", 24, SCALE, number)
        x, y = 40 + 165 * (number % 4), 50 + 170 * (number // 4)
        light[y:, x:][: len(grain), : len(grain)] *= grain
    return light.clip(0, 255).astype(np.uint8), SCALE


@pytest.fixture(params=["drawn", "real"])
def field(request):
    if request.param == "drawn":
        return drawn_field()
    path = request.getfixturevalue("real_data") / "pollen/fields/test/castanea-02.jpg"
    return cv2.resize(read_picture(path), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), 0.42


@pytest.fixture
def count(tmp_path, monkeypatch):
    """Runs the command. Gives each field's number of grains, or its error, by its source."""
    monkeypatch.chdir(tmp_path)

    def count(arguments):
        done = InProcess(tmp_path / "data").run(f"count {arguments} --json")
        result = json.loads(done.stdout)
        assert done.exit_code == bool(result["errors"])
        count.fields = result["fields"]
        counts = {each["source"]: len(each["grains"]) for each in result["fields"]}
        return counts | {each["source"]: each["error"] for each in result["errors"]}

    return count


def test_a_dark_overexposed_or_blurred_picture_is_unreadable_but_glass_is_a_zero(count, field):
    picture, um_per_px = field
    noise = np.random.default_rng(0).normal(0, 2, picture.shape)
    faults = {
        "black.bmp": (picture * 0, "dark"),
        "dim.bmp": (picture * 0.05, "dark"),
        "bright.bmp": (picture * 2.5, "overexposed"),
        "brighter.bmp": (picture * 4.0, "overexposed"),
        "soft.bmp": (cv2.GaussianBlur(picture, (0, 0), 1.7 / um_per_px), "out of focus"),
        "softer.bmp": (cv2.GaussianBlur(picture, (0, 0), 4 / um_per_px), "out of focus"),
        "glass.bmp": (210 + noise, None),
    }
    for name, (pixels, _) in faults.items():
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(name)
    Image.open("soft.bmp").save("blocky.jpg", quality=30)
    faults["blocky.jpg"] = faults["soft.bmp"]
    found = count(f". --um-per-px {um_per_px}")
    assert found.pop("glass.bmp") == 0
    assert len(found) == 7
    for name, error in found.items():
        assert f"Cannot count {name}: it is unreadable: {faults[name][1]}" in str(error)


def test_a_white_scale_bar_does_not_darken_12_bit_data(count, field):
    picture, um_per_px = field
    deep = picture.astype(np.uint16) * 16
    tifffile.imwrite("plain.tif", deep)
    deep[-len(deep) // 10 :, : deep.shape[1] // 6] = 65535
    tifffile.imwrite("bar.tif", deep)
    found = count(f". --um-per-px {um_per_px}")
    assert found["bar.tif"] == found["plain.tif"] >= GRAINS


def test_an_unlit_16_bit_frame_is_dark_but_8_bit_data_in_16_bits_is_read(count):
    picture = drawn_field()[0].astype(np.uint16)
    tifffile.imwrite("lit.tif", picture)
    unlit = np.random.default_rng(0).normal(100, 4, picture.shape).astype(np.uint16)
    tifffile.imwrite("unlit.tif", unlit)
    tifffile.imwrite("unlit.btf", unlit, tile=(128, 128))
    found = count(f". --um-per-px {SCALE}")
    assert found.pop("lit.tif") == GRAINS
    assert ["unreadable: dark" in str(it) for it in found.values()] == [True, True]


def test_the_api_gives_no_number_for_an_unreadable_picture(field):
    picture, um_per_px = field
    counter = GrainCounter(um_per_px)
    assert counter.count([picture * 0 + 200]) == []
    for fault, spoilt in {
        "dark": picture * 0,
        "overexposed": cv2.convertScaleAbs(picture, alpha=2.5),
        "out of focus": cv2.GaussianBlur(picture, (0, 0), 5 / um_per_px),
    }.items():
        with pytest.raises(InputError, match=f"The picture is unreadable: {fault}"):
            counter.count([spoilt])
        assert not counter.count_field([spoilt]).is_readable


def test_the_api_refuses_a_slight_blur_only_if_it_costs_grains(real_data):
    counter, real = (
        GrainCounter(SCALE),
        read_picture(real_data / "pollen/fields/train/myrtus-06.jpg"),
    )
    kept, lost = (cv2.GaussianBlur(it, (0, 0), 4) for it in (drawn_field()[0], real[::2, ::2]))
    assert len(counter.count([kept])) == GRAINS
    with pytest.raises(InputError, match="out of focus"):
        counter.count([lost])


def test_a_files_own_scale_is_used_and_another_is_refused(count):
    picture = drawn_field()[0]
    tifffile.imwrite("a.ome.tif", picture, metadata=ome_scale(SCALE))
    tifffile.imwrite("b.ome.tif", picture[::2, ::2], metadata=ome_scale(0.84))
    Image.fromarray(picture).save("c.bmp")
    found = count(".")
    assert [each["um_per_px"] for each in count.fields] == [SCALE, 0.84]
    assert found["a.ome.tif"] == GRAINS
    assert "states no usable scale. Give it with --um-per-px" in found["c.bmp"]
    assert (
        "states 0.84 um/px, but 0.21 was given" in count("b.ome.tif --um-per-px 0.21")["b.ome.tif"]
    )
    count("b.ome.tif --um-per-px 0.7 --insist")
    assert count.fields[0]["um_per_px"] == 0.7


def test_objects_too_small_for_the_scale_are_no_zero(count, real_data):
    path = real_data / "pollen/fields/test/castanea-02.jpg"
    [error] = count(f"{path} --um-per-px 0.105").values()
    assert "do not fit a scale of 0.105 um/px" in error
    assert "at 0.21 um/px" in error
    assert count(f"{path} --um-per-px 0.105 --insist")[str(path)] < 2


def test_grains_that_are_all_tiny_and_too_few_are_no_count(count, real_data):
    path = real_data / "pollen/fields/train/eucalyptus-07.jpg"
    [error] = count(f"{path} --um-per-px 0.105").values()
    assert "do not fit a scale of 0.105 um/px" in error


@pytest.mark.parametrize("described_in", ["every file", "z0.ome.tif", "z.companion.ome"])
def test_one_stack_in_five_files_is_one_field(count, tmp_path, described_in):
    grey = cv2.cvtColor(drawn_field()[0], cv2.COLOR_RGB2GRAY)
    ids = {f"z{z}.ome.tif": f"urn:uuid:{uuid.UUID(int=z + 1)}" for z in range(5)}
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="{name}">{own}</UUID>'
        "</TiffData>"
        for z, (name, own) in enumerate(ids.items())
    )
    image = (
        '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint8" SizeX="720" '
        f'SizeY="400" SizeZ="5" SizeC="1" SizeT="1"><Channel ID="Channel:0:0" SamplesPerPixel="1"/>'
        f"{planes}</Pixels></Image>"
    )
    ome = '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
    (tmp_path / "z.companion.ome").write_text(f'{ome}UUID="urn:uuid:0">{image}</OME>')
    for z, (name, own) in enumerate(ids.items()):
        is_described = described_in in ("every file", name)
        content = image if is_described else f'<BinaryOnly MetadataFile="{described_in}"/>'
        plane = cv2.GaussianBlur(grey, (0, 0), 0.01 + 2 * abs(z - 3))
        tifffile.imwrite(
            name, plane, description=f'{ome}UUID="{own}">{content}</OME>', metadata=None
        )
    for given in (".", ". --stack", " ".join(ids), "z4.ome.tif"):
        count(f"{given} --um-per-px {SCALE}")
        [field] = count.fields
        assert field["planes"] == 5
        assert {grain["plane"] for grain in field["grains"]} == {3}
    (tmp_path / "z2.ome.tif").unlink()
    assert "planes are missing" in count(f". --um-per-px {SCALE}")["z0.ome.tif"]


def test_a_scanners_file_is_read_as_a_slide(count, real_data):
    count(f"{real_data}/kidney/formats/aperio-skin.svs --draw drawn")
    [slide] = count.fields
    assert (slide["planes"], slide["um_per_px"]) == (1, 0.499)
    assert slide["read_share"] > 0.5


def test_a_slides_tiles_count_each_grain_once(count, monkeypatch):
    picture = np.tile(drawn_field()[0], (2, 1, 1))
    for name in ("picture.tif", "slide.btf"):
        tifffile.imwrite(name, picture, tile=(128, 128))
    monkeypatch.setattr(slide_counting, "_TILE_UM", 110)
    assert count(f". --um-per-px {SCALE}") == {"picture.tif": 2 * GRAINS, "slide.btf": 2 * GRAINS}
    whole, tiled = (np.array([it["box"] for it in each["grains"]]) for each in count.fields)
    assert np.abs(whole[:, None] - tiled).max(axis=2).min(axis=1).max() < 8


def test_a_slides_filled_tiles_are_not_read(count):
    picture = np.tile(drawn_field()[0], (3, 1, 1))
    picture[800:] = 240
    tifffile.imwrite("slide.btf", picture, tile=(128, 128))
    assert count(f". --um-per-px {SCALE}") == {"slide.btf": 2 * GRAINS}
    assert count.fields[0]["fault"] == "skipped"


def test_a_folder_of_folders_is_read_with_the_shipped_model(count, tmp_path):
    for name in ("day/10/a.bmp", "day/10/b.bmp", "day/2/a.bmp", "day/2/old/a.bmp"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(drawn_field()[0]).save(name)
    (tmp_path / "day/loop").symlink_to(tmp_path / "day")
    given = f"day --um-per-px {SCALE} --model shipped"
    assert list(count(given)) == ["day/2/a.bmp", "day/10/a.bmp", "day/10/b.bmp"]
    assert count(f"{given} --stack") == {"day/2": GRAINS, "day/10": GRAINS}
