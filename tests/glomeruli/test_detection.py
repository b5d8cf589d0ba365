import numpy as np
import pytest
import shapely
from PIL import Image

from exine.runtime.glomeruli import segmenter, sliding_window
from exine.runtime.glomeruli.annotations import AnnotatedSlide
from exine.runtime.glomeruli.detector import GlomerulusDetector, no_progress
from exine.runtime.glomeruli.outlines import Outline
from exine.runtime.glomeruli.scoring import ScoreAccumulator
from exine.runtime.glomeruli.settings import GRAPH
from exine.runtime.glomeruli.tiles import GRID_PX, HALO_PX, plan_tiles
from exine.runtime.glomeruli.tissue import Tissue
from exine.runtime.inference.bundle import read_bundle
from exine.runtime.pollen.slide_files.whole_slide import WholeSlide
from support.kidney import DISCS_UM, colour_model, disc, drawn, write_slide


def detected(model, slide, **options):
    return GlomerulusDetector(model, device="cpu", **options).detect(Tissue(slide)).glomeruli


def assert_outlines_fit(outlines, discs_um, um_per_px, least_iou):
    assert len(outlines) == len(discs_um)
    for truth in (disc(*np.divide(each, um_per_px)) for each in discs_um):
        overlaps = [(it.polygon & truth).area / (it.polygon | truth).area for it in outlines]
        assert max(overlaps) > least_iou


@pytest.mark.parametrize("um_per_px", [0.7, 2.0, 3.3])
def test_outlines_are_in_level_0_pixels_at_any_magnification(model, tmp_path, um_per_px):
    outlines = detected(model, WholeSlide(write_slide(tmp_path / "a.tif", um_per_px)))
    assert_outlines_fit(outlines, DISCS_UM, um_per_px, 0.92)
    for polygon in (each.polygon for each in outlines):
        assert polygon.is_valid
        assert 4 * np.pi * polygon.area / polygon.length**2 > 0.96, "smooth, not stepped"


def test_a_plain_picture(model, tmp_path):
    Image.fromarray(drawn()).save(tmp_path / "a.png")
    assert_outlines_fit(detected(model, WholeSlide(tmp_path / "a.png", 2.0)), DISCS_UM, 2.0, 0.92)


def test_touching_glomeruli_are_parted(model, tmp_path):
    discs = [(500, 400, 90), (678, 400, 90), (589, 549, 85)]
    outlines = detected(model, WholeSlide(write_slide(tmp_path / "a.tif", discs=discs)))
    assert_outlines_fit(outlines, discs, 2.0, 0.88)
    areas = [each.polygon for each in outlines]
    assert shapely.union_all(areas).area == pytest.approx(
        sum(each.area for each in areas), rel=1e-3
    )


def test_a_glomerulus_at_the_edge_stays_inside_the_slide(model, tmp_path):
    slide = WholeSlide(write_slide(tmp_path / "a.tif", discs=[(1670, 1070, 120), (20, 20, 120)]))
    first, last = (each.polygon.bounds for each in detected(model, slide))
    assert first[:2] + last[2:] == pytest.approx((0, 0, 850, 550), abs=1.5)
    assert shapely.box(0, 0, 850, 550).covers(shapely.box(*first[:2], *last[2:]))


def test_small_profiles_are_left_out(model, tmp_path):
    slide = WholeSlide(write_slide(tmp_path / "a.tif"))
    assert len(detected(model, slide, least_diameter_um=140)) == 2


@pytest.mark.parametrize("tile_px", [16, 80, 304])
def test_the_maps_do_not_depend_on_tile_borders(model, tmp_path, tile_px):
    drawing = {"discs": [(250, 250, 90)], "tissue": (100, 90, 420, 400), "size_um": (1000, 600)}
    tissue = Tissue(WholeSlide(write_slide(tmp_path / "a.tif", **drawing)))
    network = read_bundle(model, None).network(GRAPH, device="cpu")
    whole = segmenter.slide_maps(network, tissue, 3.0, no_progress)
    assert whole.max() == 255
    assert np.array_equal(segmenter.slide_maps(network, tissue, 3.0, no_progress, tile_px), whole)


@pytest.mark.parametrize("seed", range(5))
def test_each_square_near_tissue_has_one_tile_and_no_tile_is_too_large(tmp_path, seed):
    discs = np.random.default_rng(seed).uniform((0, 0, 40), (6400, 4800, 700), (14, 3))
    Image.fromarray(drawn(8.0, discs, None, (6400, 4800))).save(tmp_path / "a.bmp")
    tissue = Tissue(WholeSlide(tmp_path / "a.bmp", 8.0))
    owners = np.zeros((150, 200), int)
    for tile in plan_tiles(tissue, 2.0, 640):
        assert max(tile.size_px) <= 640 + 2 * HALO_PX
        rows, columns = np.nonzero(tile.is_own)
        owners[rows + tile.y_px // GRID_PX, columns + tile.x_px // GRID_PX] += 1
    centres_um = (np.arange(200) + 0.5) * 32
    assert np.array_equal(owners, tissue.on_grid(centres_um, centres_um[:150], with_margin=True))


def test_the_network_is_spared_the_glass_between_pieces_of_tissue(model, tmp_path):
    drawing = {"discs": [(200, 200, 90), (3000, 3000, 90)], "tissue": None, "size_um": (3300, 3300)}
    tissue = Tissue(WholeSlide(write_slide(tmp_path / "a.tif", 4.0, **drawing)))
    parts = []
    found = (
        GlomerulusDetector(model, device="cpu")
        .detect(tissue, lambda *at: parts.append(at))
        .glomeruli
    )
    assert (len(found), parts) == (2, [(1, 2), (2, 2)])


@pytest.mark.parametrize("method", ["segmenter", "sliding-window"])
@pytest.mark.parametrize("glass", [(240, 240, 240), (160, 170, 188), (0, 0, 0)])
def test_bare_glass_has_no_glomeruli_even_with_dust(tmp_path, method, glass):
    drawing = {"discs": [(300, 300, 6), (900, 500, 9)], "tissue": None, "glass": glass}
    slide = WholeSlide(write_slide(tmp_path / "a.tif", **drawing))
    assert Tissue(slide).area_mm2 == 0
    assert detected(colour_model(tmp_path / "model", method), slide) == []


def test_25_windows_vote_on_a_pixel(tmp_path):
    drawing = {"discs": [(300, 300, 70)], "tissue": (0, 0, 600, 600), "size_um": (600, 600)}
    slide = WholeSlide(write_slide(tmp_path / "a.tif", 1.0, **drawing))
    detector = GlomerulusDetector(colour_model(tmp_path / "model", "sliding-window"), device="cpu")
    shares = detector.maps(Tissue(slide))
    votes = shares[4:-4, 4:-4] * 25
    assert np.allclose(votes, np.rint(votes))
    assert (votes.min(), votes.max()) == (0, 25)
    [strict], [lax] = (detector.outlines(shares, slide, share) for share in (0.9, 0.5))
    assert lax.polygon.contains(strict.polygon)
    assert_outlines_fit([strict], [(300, 300, 70)], 1.0, 0.6)


def test_a_share_that_is_just_reached_is_enough():
    shares = np.array([[20 / 25, 0, 19 / 25]])
    [outline] = sliding_window.voted_outlines(shares, 0.8, 45)
    assert outline.polygon.bounds == (0, 0, 45, 45)


def test_scoring_pairs_one_to_one_and_passes_over_small_glomeruli(tmp_path):
    def squares(*places):
        return [Outline(shapely.box(x, 0, x + side, side)) for x, side in places]

    # At 2 um/px, a side of 44 pixels is just under 100 um in equivalent diameter.
    annotated = squares((0, 60), (100, 60), (200, 44), (300, 40), (400, 46))
    reported = squares((0, 60), (2, 60), (200, 50), (400, 42), (500, 40), (600, 60))
    total = ScoreAccumulator()
    total.add(AnnotatedSlide(WholeSlide(write_slide(tmp_path / "a.tif")), annotated), reported)
    score = total.score()
    assert (score.objects.found, score.objects.missed, score.objects.false) == (2, 1, 2)
    assert (score.small_annotated, score.small_unpaired) == (2, 1)
    drawn_px2, reported_px2 = 7200 + 44**2 + 1600 + 46**2, 3720 + 2500 + 42**2 + 1600 + 3600
    assert score.dice == pytest.approx(2 * (3600 + 44**2 + 42**2) / (drawn_px2 + reported_px2))
