"""Finds an annotation's picture by name, since tools record the paths of other computers."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from exine.core.coco import AnnotatedPicture
from exine.core.errors import InputError
from exine.runtime.pollen.reading import STILL_SUFFIXES

_SAME_PLACE = dict.fromkeys(("annotations", "labels", "jpegimages"), "images")


class PictureIndex:
    def __init__(self, files: Sequence[Path]) -> None:
        self._paths = [path for path in files if path.suffix.lower() in STILL_SUFFIXES]
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in self._paths:
            self._by_stem[_normalised(path.stem)].append(path)

    def named_like(self, path: Path) -> list[Path]:
        return self._by_stem[_normalised(path.stem)]

    def listed_as(self, path: Path) -> Path:
        path = Path(str(path).replace("\\", "/"))
        if not (path.is_file() or self.named_like(path)):
            raise InputError(f"The annotations name {path}, which is missing.")
        return path if path.is_file() else self.of(path)

    def of(self, path: Path) -> Path:
        ranked = sorted((distance(path, each), each) for each in self.named_like(path))
        if not ranked:
            raise InputError(f"The picture that {path} annotates is missing.")
        if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
            raise InputError(f"{path} may mean {ranked[0][1]} or {ranked[1][1]}. Rename one.")
        return ranked[0][1]

    def beside(self, annotated: Sequence[AnnotatedPicture]) -> list[Path]:
        """The pictures without annotations, in the folders of those that have some."""
        taken = {each.path for each in annotated}
        folders = {path.parent for path in taken}
        return [path for path in self._paths if path.parent in folders and path not in taken]


def _normalised(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def distance(first: Path, second: Path) -> int:
    """How many parts two paths do not share. `labels/train` lies where `images/train` does."""
    one, other = (
        {_SAME_PLACE.get(part, part) for part in map(_normalised, path.parts)}
        for path in (first, second)
    )
    return len(one ^ other)
