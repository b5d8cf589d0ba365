"""Recognises dust on another microscope's camera: it looks alike in most of its pictures."""

import numpy as np

from exine.runtime.pollen.analysis import StackCandidate
from exine.runtime.pollen.fusion import Stack
from exine.runtime.scan_files.source import Source, sample_pictures
from exine.runtime.station.scan.correction import looks_alike

_SAMPLED_PICTURES, _LEAST_ALIKE = 7, 4
_MOST_SPECKS = 5


class CameraDust:
    """Holds a few pictures from all over a source. Any thread may call it."""

    def __init__(self, source: Source) -> None:
        self._samples = sample_pictures(source, _SAMPLED_PICTURES)

    def on_the_slide(self, sightings: list[StackCandidate], stack: Stack) -> list[StackCandidate]:
        if not (self._samples and sightings):
            return sightings
        middle, alike = stack.planes[len(stack.planes) // 2], np.zeros(len(sightings), int)
        for sample in self._samples:
            if not np.array_equal(sample, middle):
                is_alike = np.array([looks_alike(middle, sample, it.box) for it in sightings])
                # Where most of many things are alike, one place was photographed twice.
                if is_alike.sum() <= max(_MOST_SPECKS, len(sightings) / 2):
                    alike += is_alike
        return [it for it, count in zip(sightings, alike, strict=True) if count < _LEAST_ALIKE]
