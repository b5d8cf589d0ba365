"""Draws what was counted, for a person to check."""

from collections.abc import Sequence
from importlib.resources import files
from statistics import mode

from PIL import Image, ImageDraw, ImageFont

from exine.core.arrays import Picture
from exine.core.labels import UNIDENTIFIED
from exine.runtime.pollen.counter import Grain

# Both stand out against fuchsin.
_WHOLE, _CUT_BY_EDGE = "#00a651", "#0072e0"
_FONT = "mpl-data/fonts/ttf/DejaVuSans.ttf"


def draw_grains(planes: Sequence[Picture], grains: Sequence[Grain]) -> Image.Image:
    """Draws the grains' boxes on the plane in which most of them are sharpest."""
    image = Image.fromarray(planes[mode([grain.plane for grain in grains] or [len(planes) // 2])])
    pen = ImageDraw.Draw(image)
    line_px = max(1, round(max(image.size) / 640))
    text_px = 6 + 4 * line_px
    # Pillow's own font has no accented letters.
    font = ImageFont.truetype(str(files("matplotlib") / _FONT), text_px)
    for grain in grains:
        colour = _CUT_BY_EDGE if grain.at_edge else _WHOLE
        pen.rectangle(grain.box, outline=colour, width=line_px)
        caption = f"{'' if grain.taxon == UNIDENTIFIED else grain.taxon} {grain.score:.2f}".strip()
        corner = grain.box[0] + line_px, max(grain.box[1] - text_px - 2 * line_px, 0)
        pen.text(corner, caption, "white", font, stroke_width=line_px, stroke_fill=colour)
    return image
