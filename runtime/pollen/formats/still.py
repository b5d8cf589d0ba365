"""Decodes JPEG, PNG, BMP and WebP pictures."""

import io
import re
import warnings

import imagecodecs
import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from exine.runtime.pollen.formats.limits import MAX_PLANE_PIXELS, RawPlane, check_size

# USB cameras pad their frames with a few bytes. libjpeg's other complaints of this kind mean
# that it made up a part of the picture.
_JPEG_DAMAGE = re.compile(r"Premature end|Corrupt JPEG data: (?!\d{1,2} extraneous)")

# Our own limit is lower, and its message is clearer.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def decode_still(data: bytes) -> RawPlane:
    try:
        image = Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "BMP", "WEBP"))
    except UnidentifiedImageError:
        raise ValueError("it is damaged, or is no JPEG, PNG, BMP, WebP, TIFF or video") from None
    except Image.DecompressionBombError:
        raise ValueError(f"it is over the limit of {MAX_PLANE_PIXELS:,} pixels a plane") from None
    check_size(*image.size)
    if image.format == "PNG":
        image.verify()
        return imagecodecs.png_decode(data)  # Pillow would drop the low byte of 16-bit colour.
    if image.format == "JPEG":
        try:
            return np.asarray(simplejpeg.decode_jpeg(data, strict=True))
        except ValueError as complaint:
            if _JPEG_DAMAGE.search(str(complaint)):
                raise
    return np.array(image.convert("RGB"))
