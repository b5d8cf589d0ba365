import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from exine.core.errors import InputError, OddValueError
from exine.core.geometry import Rect
from exine.runtime.pollen.legibility import legibility
from exine.runtime.pollen.reading import read_picture
from exine.runtime.pollen.slide_files.scale import scale_of
from exine.runtime.pollen.slide_files.whole_slide import WholeSlide
from exine.runtime.scan_files.slide_source import SlideSource
from support.tape_files import ome_scale

STACK = np.random.default_rng(0).integers(130, 256, (4, 70, 90, 3), np.uint8)
GREY = STACK[..., :1].repeat(3, axis=3)
TILED = {"tile": (32, 48), "compression": "zlib", "predictor": True}


@pytest.mark.parametrize(
    ("data", "options", "planes"),
    [
        (STACK, {"photometric": "rgb"}, STACK),
        (STACK, {"ome": True, "metadata": {"axes": "ZYXS"}, **TILED}, STACK),
        (STACK, {"metadata": None, "rowsperstrip": 16, "compression": "lzw"}, STACK),
        (STACK.transpose(3, 0, 1, 2), {"ome": True, "metadata": {"axes": "CZYX"}}, STACK),
        (STACK.transpose(0, 3, 1, 2), {"photometric": "rgb", "planarconfig": 2, **TILED}, STACK),
        (STACK.transpose(0, 3, 1, 2), {"photometric": "rgb", "planarconfig": 2}, STACK),
        (STACK[..., 0], {"imagej": True}, GREY),
        (STACK[..., 0].astype(">u2") << 4, {"photometric": "minisblack", "byteorder": ">"}, GREY),
    ],
)
def test_any_part_of_any_plane_is_read_as_written(tmp_path, data, options, planes):
    tifffile.imwrite(tmp_path / "a.tif", data, **options)
    slide = WholeSlide(tmp_path / "a.tif", 1)
    assert slide.planes == 4
    for plane, wanted in enumerate(planes):
        pixels, is_scanned = slide.read_plane(plane, 40, -5, 60, 60)
        assert np.array_equal(pixels[5:, :50], wanted[:55, 40:])
        assert is_scanned.sum() == 55 * 50


def test_a_label_is_no_plane_and_an_ome_pyramid_has_levels(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(STACK[0, :20, :20], metadata={"Name": "label", **ome_scale(8)})
        tiff.write(STACK, subifds=1, metadata={"axes": "ZYXS", **ome_scale(0.5)}, **TILED)
        tiff.write(STACK[:, ::2, ::2], subfiletype=1, **TILED)
    slide = WholeSlide(tmp_path / "a.ome.tif")
    assert (slide.planes, slide.downsamples, slide.um_per_px) == (4, (1, 2), 0.5)
    assert np.array_equal(slide.read(1, 0, 0, 45, 35)[..., :3], STACK[2, ::2, ::2])


@pytest.mark.parametrize(
    "options",
    [
        {"ome": True, "metadata": {"PhysicalSizeX": 840, "PhysicalSizeXUnit": "nm"}},
        {"imagej": True, "resolution": (1 / 0.84,) * 2, "metadata": {"unit": "micron"}},
        {"resolution": (1e4 / 0.84,) * 2, "resolutionunit": "CENTIMETER"},
        {"description": "Aperio Image Library\n90x70|AppMag = 10|MPP = 0.84", "metadata": None},
    ],
)
def test_the_files_scale_holds_unless_the_user_insists(tmp_path, options):
    tifffile.imwrite(path := tmp_path / "a.tif", STACK[0], **options)
    assert scale_of(path) == scale_of(path, 0.85) == pytest.approx(0.84)
    with pytest.raises(OddValueError, match=r"states 0.84 um/px, but 0.21"):
        scale_of(path, 0.21)
    assert scale_of(path, 0.21, insist=True) == 0.21


def test_a_printers_scale_is_not_believed(tmp_path):
    Image.fromarray(STACK[0]).save(path := tmp_path / "a.tif", dpi=(300, 300))
    assert scale_of(path, 0.21) == 0.21
    with pytest.raises(InputError, match="no usable scale"):
        scale_of(path)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda it: it // 20, "dark"),
        (lambda it: cv2.convertScaleAbs(it, alpha=2.5), "overexposed"),
        (lambda it: cv2.GaussianBlur(it, (0, 0), 1.7 / 0.25), "out of focus"),
    ],
)
def test_a_spoilt_real_field_is_unreadable(real_data, spoil, reason):
    [path] = (real_data / "pollen/stacks/fossil-9-planes").glob("*4z*")
    field = read_picture(path)
    assert legibility(field, 0.25).share() == 1
    found = legibility(spoil(field), 0.25)
    assert (found.share(), found.reason()) == (0, reason)


def test_clean_glass_is_readable():
    glass = np.random.default_rng(0).normal(200, 3, (600, 600, 3)).astype(np.uint8)
    assert legibility(glass, 0.5).share() == 1


def test_thickly_covered_tape_is_sharp_unless_it_is_blurred(real_data):
    files = sorted((real_data / "pollen/tape-crops/learn").glob("*/*"))[::9][:64]
    crops = [cv2.resize(read_picture(path), (84, 84)) for path in files]
    tape = np.vstack([np.hstack(crops[row::8]) for row in range(8)])
    assert legibility(tape, 0.45).share() == 1
    assert {legibility(crop, 0.45).share() for crop in crops} == {1}
    assert legibility(cv2.GaussianBlur(tape, (0, 0), 1.7 / 0.45), 0.45).share() == 0


def test_a_fill_is_told_from_a_real_scanners_glass(real_data, tmp_path):
    real = WholeSlide(real_data / "kidney/formats/aperio-skin.svs")
    glass = np.tile(real.read_plane(0, 0, 0, 480, 480).pixels, (2, 3, 1))
    glass[:, 960:] = np.median(glass, axis=(0, 1))
    tifffile.imwrite(tmp_path / "a.tif", glass, tile=(240, 240))
    source = SlideSource(WholeSlide(tmp_path / "a.tif", 0.5))
    is_scanned = source.read(Rect(0.16, 0, 0.72, 0.48)).is_scanned
    assert is_scanned[:, :620].all()
    assert not is_scanned[:, 660:].any()
