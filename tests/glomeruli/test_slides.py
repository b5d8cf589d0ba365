import threading

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from exine.core.errors import InputError
from exine.runtime.glomeruli.tissue import Tissue
from exine.runtime.pollen.reading import read_ahead
from exine.runtime.pollen.slide_files.view import View
from exine.runtime.pollen.slide_files.whole_slide import WholeSlide
from support.kidney import GLASS, drawn, write_slide


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    return WholeSlide(write_slide(tmp_path_factory.mktemp("slides") / "a.tif", 1.3))


@given(x=st.integers(-150, 600), y=st.integers(-150, 400), side=st.integers(1, 150))
def test_a_pixel_does_not_depend_on_the_region_read(slide, x, y, side):
    view = View(slide, 3.0, GLASS)
    around = view.read(x - 37, y - 11, side + 50, side + 50)
    assert np.array_equal(view.read(x, y, side, side), around[11 : 11 + side, 37 : 37 + side])


@pytest.mark.parametrize("um_per_px", [0.9, 3.0, 7.0])
def test_a_view_shows_the_slide_at_its_scale(slide, um_per_px):
    wanted = drawn(um_per_px)[:-2, :-2]
    seen = View(slide, um_per_px, GLASS).read(0, 0, *wanted.shape[1::-1])
    assert np.abs(seen.astype(int) - wanted).mean() < 4


def test_bare_glass_is_not_read(tmp_path):
    slide = WholeSlide(write_slide(tmp_path / "a.tif", size_um=(4000, 3000)))
    view, read, corners = Tissue(slide).view(3.0), slide.read, []
    slide.read = lambda level, x, y, *size: corners.append((x, y)) or read(level, x, y, *size)
    view.whole()
    assert (np.max(corners, axis=0) * 2.0 < (1600, 1000)).all()


@pytest.mark.parametrize("glass", [GLASS, (255, 255, 255), (200, 206, 214), (0, 0, 0)])
def test_the_tissues_area_is_measured_on_any_background(tmp_path, glass):
    tissue = Tissue(WholeSlide(write_slide(tmp_path / "a.tif", glass=glass)))
    assert tissue.area_mm2 == pytest.approx(1.4 * 0.8, rel=0.05)


@pytest.mark.parametrize("padding_px", [10, 2000])
def test_white_padding_does_not_make_tissue_of_grey_glass(tmp_path, padding_px):
    padding = (0, 0), (0, padding_px), (0, 0)
    padded = np.pad(drawn(4.0, glass=(205, 205, 210)), padding, constant_values=255)
    Image.fromarray(padded).save(tmp_path / "a.jpg")
    assert Tissue(WholeSlide(tmp_path / "a.jpg", 4.0)).area_mm2 == pytest.approx(
        1.4 * 0.8, rel=0.05
    )


def test_a_picture_full_of_tissue_is_all_tissue(tmp_path):
    tissue = Tissue(WholeSlide(write_slide(tmp_path / "a.tif", tissue=(0, 0, 1700, 1100))))
    assert tissue.area_mm2 == pytest.approx(1.7 * 1.1, rel=0.03)


def test_a_missing_scale_is_asked_for_and_never_guessed(tmp_path):
    Image.fromarray(drawn()).save(tmp_path / "a.png")
    Image.fromarray(drawn()).save(tmp_path / "print.tif", dpi=(300, 300))
    tifffile.imwrite(tmp_path / "b.tif", drawn(), tile=(128, 128), resolution=(72, 72))
    write_slide(tmp_path / "c.tif", states_scale=False)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="no usable scale") as refusal:
            WholeSlide(path)
        assert "--um-per-px" in refusal.value.command_hint
        assert WholeSlide(path, 2.0).um_per_px == 2.0


def test_a_plain_tiff_states_its_scale(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", drawn(), resolution=(5e3, 5e3), resolutionunit="CENTIMETER"
    )
    assert WholeSlide(tmp_path / "a.tif").um_per_px == pytest.approx(2.0)


def test_a_given_scale_replaces_the_files_own_with_a_warning(slide, caplog):
    assert WholeSlide(slide.path, 0.5).um_per_px == 0.5
    assert "states 1.3 um/px" in caplog.text


@pytest.mark.parametrize("um_per_px", [0, -1, 40, float("nan")])
def test_an_impossible_scale_is_refused(slide, um_per_px):
    with pytest.raises(InputError, match="must lie between"):
        WholeSlide(slide.path, um_per_px)


def assert_every_cut_is_refused(whole, path, shares):
    for share in shares:
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(InputError, match=rf"{path.name}.*(truncated|empty)"):
            WholeSlide(path, 1.0)


def test_a_truncated_slide_is_refused_when_opened(slide, tmp_path):
    shares = [0, 0.001, *np.arange(0.05, 1, 0.05), 0.999]
    assert_every_cut_is_refused(slide.path.read_bytes(), tmp_path / "cut.tif", shares)


def test_a_damaged_tile_is_an_error_and_not_glass(slide, tmp_path):
    content = bytearray(slide.path.read_bytes())
    with tifffile.TiffFile(slide.path) as tiff:
        start = tiff.pages[0].dataoffsets[25]
    content[start : start + 300] = bytes(300)
    (tmp_path / "a.tif").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        Tissue(WholeSlide(tmp_path / "a.tif")).view(3.0).whole()


def test_a_real_aperio_slide(real_data, tmp_path):
    path = real_data / "kidney/formats/aperio-skin.svs"
    slide = WholeSlide(path)
    assert (slide.width_px, slide.height_px, slide.um_per_px) == (2220, 2967, 0.499)
    assert 0.4 < Tissue(slide).area_mm2 < 0.9
    assert_every_cut_is_refused(path.read_bytes(), tmp_path / "cut.svs", [0.1, 0.5, 0.7, 0.99])


def test_the_next_picture_is_read_while_this_one_is_in_use():
    second_is_read = threading.Event()
    pictures = read_ahead(lambda job: second_is_read.set() if job == "b" else job, "abc")
    assert next(pictures) == ("a", "a")
    assert second_is_read.wait(30)
    assert [job for job, _ in pictures] == ["b", "c"]


LEICA = """<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
<collection sizeX="9000000" sizeY="7000000"><image>
<creationDate>2020-01-01T00:00:00Z</creationDate><device model="SCN400" version="1"/>
<pixels sizeX="850" sizeY="550"><dimension sizeX="850" sizeY="550" r="0" ifd="0"/></pixels>
<view sizeX="1700000" sizeY="1100000" offsetX="4000000" offsetY="2000000"/>
<scanSettings><objectiveSettings><objective>5</objective></objectiveSettings>
<illuminationSettings><numericalAperture>0.1</numericalAperture>
<illuminationSource>brightfield</illuminationSource></illuminationSettings></scanSettings>
</image></collection></scn>"""


def test_pixels_count_from_the_corner_of_the_scan_as_in_qupath(tmp_path):
    tifffile.imwrite(tmp_path / "a.scn", drawn(), tile=(128, 128), description=LEICA, metadata=None)
    slide = WholeSlide(tmp_path / "a.scn", 2.0)
    assert (slide.width_px, slide.height_px) == (850, 550)
    assert np.array_equal(slide.read(0, 0, 0, 850, 550)[..., :3], drawn())
