"""Annotations as labelling tools, Windows and macOS save them."""

import json
import unicodedata

import numpy as np
import pytest
from PIL import ExifTags, Image

from exine.core.errors import InputError
from exine.export.datasets import read_fields
from support.drawn_crops import save, save_coco

pytest.importorskip("supervision")
pytestmark = pytest.mark.train

BOX = [20.0, 30.0, 60.0, 80.0]
PICTURE = np.full((100, 200, 3), 200, np.uint8)
TAXON = "Bétula"
ROWS = "1 0.2 0.55 0.2 0.5\n0 0.5 0.5 0.1 0.1\n"
CLASSES = f"debris\n{TAXON}\n"
YAML = f"names: [debris, {TAXON}]\n"
# VOC counts from 1, and includes the last pixel.
EDGES = "<bndbox><xmin>21</xmin><ymin>31</ymin><xmax>60</xmax><ymax>80</ymax></bndbox>"
OBJECTS = "".join(f"<object><name>{name}</name>{EDGES}</object>" for name in (TAXON, "non-pollen"))
VOC = f'<?xml version="1.0" encoding="utf-8"?>\n<annotation>\n{OBJECTS}</annotation>'


def coco(file_name, bbox=(20, 30, 40, 50)):
    grain = {"image_id": 7, "category_id": 3, "bbox": bbox, "segmentation": [[1, 1, 9, 1, 9, 9]]}
    values = {
        "images": [{"id": 7, "file_name": file_name}],
        "annotations": [grain],
        "categories": [{"id": 3, "name": TAXON}],
    }
    return json.dumps(values, indent=1, ensure_ascii=False)


def write(folder, files, encoding="utf-8", newline="\n"):
    """None stands for a picture."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            save(folder / name, PICTURE)
        else:
            (folder / name).write_text(text, encoding, newline=newline)
    return folder


LAYOUTS = {
    "yolo": {"images/a.png": None, "labels/a.txt": ROWS, "data.yaml": YAML},
    "yolo in parts": {
        **{"images/train/a.png": None, "labels/train/a.txt": ROWS, "images/test/a.png": None},
        "data.yaml": f"names:\n  0: debris\n  1: {TAXON}\n",
    },
    "yolo of Roboflow": {
        **{"train/images/a.png": None, "train/labels/a.txt": ROWS, "data.yaml": YAML},
        "README.roboflow.txt": "2 classes",
    },
    "yolo of LabelImg": {"a b.png": None, "a b.txt": ROWS, "classes.txt": CLASSES},
    "yolo of Label Studio": {
        **{"images/a.png": None, "labels/a.txt": ROWS, "classes.txt": CLASSES},
        "notes.json": '{"categories": []}',
    },
    "yolo of CVAT": {
        **{"obj_train_data/a.png": None, "obj_train_data/a.txt": ROWS, "obj.names": CLASSES},
        "train.txt": "data/obj_train_data/a.png",
    },
    "yolo copied on a Mac": {
        **{unicodedata.normalize("NFD", "images/é.png"): None, "labels/é.txt": ROWS},
        **{"data.yaml": YAML, "images/._é.png": "junk", "labels/._é.txt": "junk"},
    },
    "voc of LabelImg": {"a.PNG": None, "a.xml": VOC, "a.PNG_meta.xml": "<camera/>"},
    "voc of CVAT": {
        **{"JPEGImages/s/a.png": None, "Annotations/s/a.xml": VOC},
        "SegmentationClass/s/a.png": None,
    },
    "coco of Roboflow": {"train/a.png": None, "train/_annotations.coco.json": coco("a.png")},
    "coco of CVAT": {"images/default/a.png": None, "annotations/default.json": coco("a.png")},
    "coco of Label Studio": {"images/a.png": None, "result.json": coco("images\\a.png")},
    "coco of another computer": {"a.png": None, "x.json": coco("../../media/upload/1/a.png")},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_every_tool_gives_the_same_boxes(tmp_path, layout, encoding):
    newline = "\n" if encoding == "utf-8" else "\r\n"
    [found] = read_fields(write(tmp_path, LAYOUTS[layout], encoding, newline), 0.5)
    assert found.labels == (TAXON,)
    assert found.boxes[0] == pytest.approx(BOX, abs=0.01)
    assert found.read().shape == PICTURE.shape


def test_the_plain_coco_name_finds_pictures_in_a_sub_folder(tmp_path):
    write(tmp_path, {"images/a.png": None, "annotations.json": coco("a.png")})
    assert read_fields(tmp_path, 0.5)[0].read().shape == PICTURE.shape


@pytest.mark.parametrize("remark", ["抄灵邯嘎抄灵", "抄灵 嘲韩", "Зудо", "13 ℃, 42 µm"])
def test_utf_8_is_never_taken_for_another_encoding(tmp_path, remark):
    write(tmp_path, LAYOUTS["yolo"] | {"data.yaml": f"# {remark}\n{YAML}"})
    assert read_fields(tmp_path, 0.5)[0].labels == (TAXON,)


def test_in_yolo_an_empty_or_absent_file_means_no_pollen(tmp_path):
    more = {"images/b.png": None, "labels/b.txt": "", "images/c.png": None}
    fields = read_fields(write(tmp_path, LAYOUTS["yolo"] | more), 0.5)
    assert {each.name: len(each.boxes) for each in fields} == {"a": 1, "b": 0, "c": 0}


def test_numbered_pictures_belong_to_the_slide_that_their_folder_names(tmp_path):
    files = {
        f"{slide}/01.{kind}": {"png": None, "xml": VOC}[kind]
        for slide in "AB"
        for kind in ("png", "xml")
    }
    assert [each.slide for each in read_fields(write(tmp_path, files), 0.5)] == ["A", "B"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"images/a.png": None, "data.yaml": YAML}, "no annotations"),
        ({"a.png": None, "a.txt": ROWS}, "need their class names"),
        (LAYOUTS["yolo"] | {"labels/b.txt": ROWS}, r"b\.txt annotates is missing"),
        (LAYOUTS["yolo"] | {"labels/a.txt": "1 40 55 40 50"}, "lies outside"),
        (LAYOUTS["yolo"] | {"labels/a.txt": "5 0.2 0.2 0.1 0.1"}, r"a\.txt.*class 5"),
        (LAYOUTS["yolo"] | {"images/a.jpg": None}, "Rename one"),
        ({"a.png": None, "a.xml": VOC, "b.png": None}, r"b\.png has no \.xml"),
        ({"a.png": None, "a.xml": VOC[:-9]}, r"Cannot read .*a\.xml"),
        ({"a.png": None, "x.json": coco("a.png"), "y.json": coco("a.png")}, "annotated 2 times"),
        ({"a.png": None, "x.json": coco("a.png", (400, 30, 40, 50))}, "lies outside"),
        ({"a.png": None, "x.json": coco("a.png", (0.1, 0.3, 0.2, 0.5))}, "shares of its size"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        [each.read() for each in read_fields(write(tmp_path, files), 0.5)]


def test_boxes_on_a_rotated_photograph_are_refused(tmp_path):
    save_coco(tmp_path, {"a.jpg": (PICTURE, np.array([BOX]))})
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    Image.fromarray(PICTURE).save(tmp_path / "a.jpg", exif=exif)
    with pytest.raises(InputError, match="EXIF rotation"):
        read_fields(tmp_path, 0.5)[0].read()


@pytest.mark.parametrize("name", ["annotations.json", "_annotations.coco.json"])
def test_a_coco_box_without_area_is_passed_over_and_one_inside_out_is_refused(tmp_path, name):
    def write(*boxes, **more):
        coco = {
            "images": [{"id": 1, "file_name": "a.png"}],
            "categories": [{"id": 1, "name": "Betula"}],
            "annotations": [{"image_id": 1, "category_id": 1, "bbox": it, **more} for it in boxes],
        }
        (tmp_path / name).write_text(json.dumps(coco))

    Image.new("RGB", (64, 64)).save(tmp_path / "a.png")
    write([5, 5, 20, 20], [40, 40, 0, 0])
    assert read_fields(tmp_path, 0.5)[0].boxes.tolist() == [[5, 5, 25, 25]]
    write([0, 0, 0, 0], segmentation=[[5, 5, 25, 5, 25, 25]])
    with pytest.raises(InputError, match="without a box"):
        read_fields(tmp_path, 0.5)
    write([25, 25, -20, -20])
    with pytest.raises(InputError, match="bbox"):
        read_fields(tmp_path, 0.5)
