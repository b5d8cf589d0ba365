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
    """Owns the queue of slides. Any thread may call it, under the persistent state's lock."""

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
            failed = [each.aside for each in saved.failures.values() if each.aside]
            return sorted([*failed, *self._unfit.values()], key=lambda each: each.slot)

    def settle_now(self) -> None:
        self._changed_s = -math.inf

    def refresh(self, store: Store) -> None:
        """Rereads the holder. A slide that has left its slot or is done loses its failures."""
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
            saved.failures = {
                key: each
                for key, each in saved.failures.items()
                if key in due and each.slot == slots[key]
            }
            failures = {key: saved.failures.get(key, SlideFailures(slot=0)) for key in due}
            self.waiting = sorted(
                (due[key] for key in due if not (failures[key].aside or key in self._unfit)),
                key=lambda slide: failures[slide.id].fruitless_tries // _TRIES_IN_A_ROW,
            )

    def record_try(self, slide: Slide) -> None:
        """Counts a try beforehand, so that a slide that crashes the process gives way too."""
        with self._persistent.locked() as saved:
            clean = SlideFailures(slot=slide.slot or 0)
            saved.failures.setdefault(slide.id, clean).fruitless_tries += 1
            saved.is_holder_news_due = True

    def record_progress(self, slide: Slide) -> None:
        with self._persistent.locked() as saved:
            saved.failures.pop(slide.id, None)
            for other in saved.failures.values():
                other.is_suspect = other.fruitless_tries >= _TRIES_IN_A_ROW

    def set_aside_if_suspect(self, slide: Slide, why: str) -> bool:
        """Sets the slide aside if this fault is most likely its own."""
        with self._persistent.locked() as saved:
            if is_suspect := slide.id in saved.failures and saved.failures[slide.id].is_suspect:
                self.put_aside(slide, why)
            return is_suspect

    def put_aside(self, slide: Slide, why: str) -> None:
        """Skips the slide until a person retries it: its slot may get another, not yet logged."""
        with self._persistent.locked() as saved:
            saved.failures[slide.id] = SlideFailures(slot=slide.slot or 0, aside=_aside(slide, why))

    def refuse(self, slide: Slide, why: str) -> None:
        """Skips a slide whose scan cannot begin, until the holder or the configuration changes."""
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
            saved.failures.pop(slide.id, None)
            self._unfit.pop(slide.id, None)
            if again:
                self.to_scan_again.add(slide.id)


def _aside(slide: Slide, why: str) -> SetAside:
    log.warning("Slide %s is set aside. %s", slide.name, why)
    return SetAside(slide.name, slide.slot or 0, why)
