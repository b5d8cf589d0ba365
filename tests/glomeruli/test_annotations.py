import json
import math
import re
from collections import Counter

import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from exine.core.errors import InputError
from exine.runtime.glomeruli.annotations import read_annotated_slides, read_outlines
from exine.runtime.glomeruli.geojson import as_geojson
from exine.runtime.glomeruli.imagescope import as_imagescope
from exine.runtime.glomeruli.outlines import Outline
from support.kidney import annotate, disc, feature, write_annotated_slide, write_slide

WRITERS = {"a.geojson": as_geojson, "a.xml": as_imagescope}
SQUARE = feature(shapely.box(100, 100, 200, 200))


def read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_outlines(path)


def layer(*regions):
    return f'<Annotations><Annotation Name="G"><Regions>{"".join(regions)}</Regions></Annotation></Annotations>'  # noqa: E501


def region(kind, *points, negative=0):
    vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
    return (
        f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>{vertices}</Vertices></Region>'
    )


def assert_same(first, second):
    assert [each.label for each in first] == [each.label for each in second]
    for one, other in zip(first, second, strict=True):
        assert one.polygon.symmetric_difference(other.polygon).area < 1e-5 * one.polygon.area


@pytest.mark.parametrize("name", WRITERS)
@given(
    discs=st.lists(st.tuples(st.floats(0, 400), st.floats(5, 300), st.booleans()), max_size=4),
    label=st.sampled_from(["Glomerulus", "Glomérulo <&\"'>", "糸球体"]),
)
def test_what_is_written_is_read_back(tmp_path_factory, name, discs, label):
    outlines = []
    for number, (y, radius, has_hole) in enumerate(discs, 70):
        hole = disc(1000 * number, y, radius / 3 * has_hole)
        outlines.append(Outline(disc(1000 * number, y, radius) - hole, label))
    path = tmp_path_factory.getbasetemp() / name
    assert_same(outlines, read(path, WRITERS[name](outlines, 0.5)))


def test_real_files_survive_a_trip_through_the_other_format(real_data, tmp_path):
    folder = real_data / "kidney/formats"
    qupath, imagescope = (read_outlines(folder / it) for it in ("qupath.geojson", "imagescope.xml"))
    features = json.loads((folder / "qupath.geojson").read_text())["features"]
    classes = Counter(each["properties"]["classification"]["name"] for each in features)
    assert Counter(each.label for each in qupath) == classes
    # ImageScope wrote down the area of each region as it measured it.
    stated = re.findall(r'<Region .* Area="([\d.]+)"', (folder / "imagescope.xml").read_text())
    total = sum(each.polygon.area for each in imagescope)
    assert total == pytest.approx(sum(map(float, stated)), rel=0.01)
    qupath.sort(key=lambda each: each.label)
    assert_same(qupath, read(tmp_path / "a.xml", as_imagescope(qupath, 0.25)))
    assert_same(imagescope, read(tmp_path / "a.geojson", as_geojson(imagescope, 0.25)))


@pytest.mark.parametrize("document", [SQUARE, [SQUARE], {"features": [SQUARE]}])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_form_that_qupath_exports(tmp_path, document, encoding):
    [outline] = read(tmp_path / "a.geojson", json.dumps(document).encode(encoding))
    assert (outline.label, outline.polygon.area) == ("Glomerulus", 10_000)


def test_merged_objects_and_crossing_lines(tmp_path):
    merged = feature(disc(0, 0, 10) | disc(50, 0, 10))
    bow = feature(shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)]))
    outlines = read(tmp_path / "a.json", json.dumps([merged, bow]))
    assert [round(each.polygon.area) for each in outlines] == [314, 314, 25, 25]


def test_imagescopes_tools(tmp_path, caplog):
    outlines = read(
        tmp_path / "a.xml",
        layer(
            region(2, (0, 0), (200, 100)),
            region(1, (300, 0), ("400,5", 0), ("400,5", 100), (300, 100)),
            region(0, (310, 10), (320, 10), (320, 20), (310, 20), negative=1),
            region(4, (0, 0), (500, 500)),
        ),
    )
    areas = [each.polygon.area for each in outlines]
    assert areas == [pytest.approx(math.pi * 5000, rel=0.01), 10_050 - 100]
    assert "1 points and lines" in caplog.text


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xml", f'<!DOCTYPE a [<!ENTITY e0 "ha">{ENTITIES}]><a>&e9;</a>', "entities"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY e SYSTEM "a.xml">]><a>&e;</a>', "entities"),
        ("a.xml", "<ASAP_Annotations/>", "ASAP_Annotations"),
        ("a.xml", layer(region(0, (0, 0), (1, "x"), (2, 2))), "malformed"),
        ("a.xml", "<Annotations>", "not XML"),
        ("a.json", "", "Expecting value"),
        ("a.json", "3", "no list of features"),
        ("a.json", "{}", "lacks 'features'"),
        ("a.json", "[" * 100_000, "recursion"),
        ("a.json", '[{"geometry": null}]', "feature 1 is malformed"),
        ("a.json", json.dumps([SQUARE]).replace("200.0", "NaN"), "pixel coordinates"),
        ("a.json", json.dumps([feature(shapely.Point(1, 2))]), "only points and lines"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_by_name(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(tmp_path / name, content)


def test_outlines_outside_their_slide_are_refused(tmp_path):
    annotate(write_slide(tmp_path / "a.tif"), SQUARE, feature(disc(3000, 200, 40)))
    with pytest.raises(InputError, match=r"\(3000, 200\), outside a.tif, which is 850 x 550"):
        read_annotated_slides(tmp_path)


def test_a_line_that_strays_over_the_edge_is_cut(tmp_path):
    annotate(write_slide(tmp_path / "a.tif"), feature(shapely.box(-10, 0, 90, 100)))
    [annotated] = read_annotated_slides(tmp_path)
    assert annotated.glomeruli[0].polygon.bounds == (0, 0, 90, 100)


def test_a_slide_without_annotations_is_not_taken_as_free_of_glomeruli(tmp_path):
    write_annotated_slide(tmp_path / "a.tif")
    write_slide(tmp_path / "b.tif")
    with pytest.raises(InputError, match=r"b\.tif has no annotations"):
        read_annotated_slides(tmp_path)
    (tmp_path / "B.tif.GeoJSON").write_text("[]")
    assert [len(annotated.glomeruli) for annotated in read_annotated_slides(tmp_path)] == [3, 0]


def test_classes_are_chosen_and_not_guessed(tmp_path):
    slide = write_slide(tmp_path / "a.tif")
    annotate(slide, SQUARE, feature(disc(400, 300, 30), "Non-sclerotic glomerulus"))
    assert len(read_annotated_slides(tmp_path)[0].glomeruli) == 2
    annotate(slide, SQUARE, feature(shapely.box(0, 0, 800, 500), "Cortex"))
    assert len(read_annotated_slides(tmp_path, classes=["glomerulus"])[0].glomeruli) == 1
    for classes, cause in ([], "several classes"), (["x"], "class 'x'"), (["Cortex"], "no glomer"):
        with pytest.raises(InputError, match=cause):
            read_annotated_slides(tmp_path, classes=classes)


@pytest.mark.parametrize(
    "other", ["Non-glomerulus", "NonGlomerulus", "not_glom", "Glomerular tuft", "Periglomerular"]
)
def test_a_class_that_only_mentions_glomeruli_is_not_taken_for_them(tmp_path, other):
    annotate(write_slide(tmp_path / "a.tif"), SQUARE, feature(disc(400, 300, 30), other))
    with pytest.raises(InputError, match="several classes"):
        read_annotated_slides(tmp_path)


def test_a_region_of_another_class_may_reach_far_past_the_slide(tmp_path):
    region = feature(shapely.box(-900, -900, 900, 900), "Cortex")
    annotate(write_slide(tmp_path / "a.tif"), SQUARE, region)
    assert len(read_annotated_slides(tmp_path, classes=["Glomerulus"])[0].glomeruli) == 1


def test_an_object_that_was_imported_twice_counts_once(tmp_path):
    assert len(read(tmp_path / "a.geojson", json.dumps([SQUARE, SQUARE]))) == 1


def test_unnamed_layers_are_classes_of_their_own(tmp_path):
    write_slide(tmp_path / "a.tif")
    layers = (
        f'<Annotation Id="{number}">{region(1, (x, 100), (x + 80, 180))}</Annotation>'
        for number, x in ((1, 100), (4, 300))
    )
    (tmp_path / "a.xml").write_text(f"<Annotations>{''.join(layers)}</Annotations>")
    with pytest.raises(InputError, match=r"several classes: 'Layer 1' .*'Layer 4'"):
        read_annotated_slides(tmp_path)
    assert len(read_annotated_slides(tmp_path, classes=["layer 4"])[0].glomeruli) == 1


def test_a_class_takes_in_those_derived_from_it(tmp_path, caplog):
    names = "Glomerulus: Sclerotic", "Glomerulus at edge", ""
    others = (feature(disc(400, 100 * number, 30), name) for number, name in enumerate(names, 1))
    annotate(write_slide(tmp_path / "a.tif"), SQUARE, *others)
    [annotated] = read_annotated_slides(tmp_path, classes=["Glomerulus"])
    assert [each.label for each in annotated.glomeruli] == ["Glomerulus", "Glomerulus: Sclerotic"]
    assert "'glomerulus at edge' is not named" in caplog.text
    assert "'unclassified' is not named" in caplog.text


@pytest.mark.parametrize("name", ["Non-glomerulus", "NonGlomerulus"])
def test_a_lone_class_that_denies_glomeruli_is_refused(tmp_path, name):
    annotate(write_slide(tmp_path / "a.tif"), feature(disc(400, 300, 30), name))
    with pytest.raises(InputError, match="only class"):
        read_annotated_slides(tmp_path)


def test_a_region_around_glomeruli_is_none(tmp_path):
    annotate(write_slide(tmp_path / "a.tif"), SQUARE, feature(shapely.box(50, 50, 400, 400)))
    with pytest.raises(InputError, match=r"inside another, at \(150, 150\)"):
        read_annotated_slides(tmp_path)


def test_qupaths_hierarchy_and_names(tmp_path):
    def named(name, kind):
        return feature(disc(len(name), 0, 9)) | {"properties": {"name": name, "objectType": kind}}

    children = [named("artery 2", "annotation"), named("7", "detection"), named("a", "cell")]
    root = {"geometry": {}, "properties": {"objectType": "root", "childObjects": children}}
    outlines = read(tmp_path / "a.geojson", json.dumps([root]))
    assert [each.label for each in outlines] == ["artery", "Unclassified"]


def test_an_ome_tiff_finds_the_file_that_qupath_proposes(tmp_path):
    write_annotated_slide(tmp_path / "a.tif").rename(tmp_path / "a.ome.tif")
    assert len(read_annotated_slides(tmp_path)[0].glomeruli) == 3
