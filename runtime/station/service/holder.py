"""Which slide comes next, and which is set aside.

A fault seldom says whether the slide or the instrument is to blame. A slide that fails time after
time goes to the back, and is set aside only if it fails again after another was read.
"""

import logging
import math
import time

from exine.core.errors import InputError
from exine.runtime.station.control.status import SetAside
from exine.runtime.station.service.persistent_state import PersistentState, SlideFailures
from exine.runtime.store.database import Store
from exine.runtime.store.drums.slides import Slide
from exine.runtime.store.scans import scans

_TRIES_IN_A_ROW = 3

log = logging.getLogger(__name__)


class Holder:
    def __init__(self, persistent: PersistentState, start_delay_s: float) -> None:
        self._persistent, self._start_delay_s = persistent, start_delay_s
        self._slots: dict[int, int | None] | None = None
        self._changed_s = -math.inf
        self.loaded: list[Slide] = []
        self.waiting: list[Slide] = []
        self.to_scan_again: set[int] = set()
        self._unfit: dict[int, SetAside] = {}

    @property
    def is_settled(self) -> bool:
        return time.monotonic() >= self._changed_s + self._start_delay_s

    @property
    def set_aside(self) -> list[SetAside]:
        with self._persistent.locked() as saved:
            failed = [each.aside for each in saved.slide_failures.values() if each.aside]
            return sorted([*failed, *self._unfit.values()], key=lambda each: each.slot)

    def settle_now(self) -> None:
        self._changed_s = -math.inf

    def look(self, store: Store) -> None:
        """A slide that has left its slot, or was finished by `exine scan`, has a clean record."""
        loaded = scans.loaded_slides(store)
        slots = {slide.id: slide.slot for slide in loaded}
        if self._slots is not None and slots != self._slots:
            self._changed_s = time.monotonic()
            self.reconsider_unfit()
        due = {
            slide.id: slide
            for slide in loaded
            if slide.id in self.to_scan_again or not scans.is_scanned(store, slide.id)
        }
        with self._persistent.locked() as saved:
            self._slots, self.loaded = slots, loaded
            self.to_scan_again &= slots.keys()
            saved.slide_failures = {
                key: failures
                for key, failures in saved.slide_failures.items()
                if key in due and failures.slot == slots[key]
            }
            slide_failures = {
                key: saved.slide_failures.get(key, SlideFailures(slot=0)) for key in due
            }
            self.waiting = sorted(
                (due[key] for key in due if not (slide_failures[key].aside or key in self._unfit)),
                key=lambda slide: slide_failures[slide.id].fruitless_tries // _TRIES_IN_A_ROW,
            )

    def begin(self, slide: Slide) -> None:
        """Counted beforehand, so that a slide that crashes the process gives way too."""
        with self._persistent.locked() as saved:
            saved.slide_failures.setdefault(
                slide.id, SlideFailures(slot=slide.slot or 0)
            ).fruitless_tries += 1
            saved.is_holder_news_due = True

    def advanced(self, slide: Slide) -> None:
        with self._persistent.locked() as saved:
            saved.slide_failures.pop(slide.id, None)
            for other in saved.slide_failures.values():
                other.is_suspect = other.fruitless_tries >= _TRIES_IN_A_ROW

    def blames(self, slide: Slide, why: str) -> bool:
        """Sets the slide aside if this fault is most likely its own."""
        with self._persistent.locked() as saved:
            if (
                is_suspect := slide.id in saved.slide_failures
                and saved.slide_failures[slide.id].is_suspect
            ):
                self.put_aside(slide, why)
            return is_suspect

    def put_aside(self, slide: Slide, why: str) -> None:
        """Until a person says so: another slide may be put in that slot before it is logged."""
        with self._persistent.locked() as saved:
            saved.slide_failures[slide.id] = SlideFailures(
                slot=slide.slot or 0, aside=_aside(slide, why)
            )

    def refuse(self, slide: Slide, why: str) -> None:
        """For a scan that cannot begin. It is tried again once something has changed."""
        with self._persistent.locked():
            self._unfit[slide.id] = _aside(slide, why)

    def reconsider_unfit(self) -> None:
        with self._persistent.locked():
            self._unfit.clear()

    def retry(self, name: str, *, again: bool) -> None:
        slide = next((each for each in self.loaded if each.name.lower() == name.lower()), None)
        if not slide:
            raise InputError(f"There is no slide {name!r} in the holder.")
        with self._persistent.locked() as saved:
            if not (again or any(each.slide == slide.name for each in self.set_aside)):
                raise InputError(f"Slide {slide.name} has not been set aside.")
            saved.slide_failures.pop(slide.id, None)
            self._unfit.pop(slide.id, None)
            if again:
                self.to_scan_again.add(slide.id)


def _aside(slide: Slide, why: str) -> SetAside:
    log.warning("Slide %s is set aside. %s", slide.name, why)
    return SetAside(slide.name, slide.slot or 0, why)
