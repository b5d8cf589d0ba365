"""Doubts: what is possible but unusual about a change, each a sentence to be accepted."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias

from exine.core.errors import OddValueError
from exine.runtime.store.sites import Site

OddPolicy: TypeAlias = bool | list[str]
"""True accepts every doubt and False none. A list gathers them, for a caller who can roll back."""


@contextmanager
def gathering_doubts(accept_odd: OddPolicy) -> Iterator[list[str]]:
    """Refuses a change with all its doubts at once, so that none is accepted unseen."""
    doubts = accept_odd if isinstance(accept_odd, list) else []
    yield doubts
    if doubts and accept_odd is False:
        raise OddValueError(" ".join(dict.fromkeys(doubts)))


def future_doubts(site: Site, at_s: float | None, margin_s: float) -> list[str]:
    """It is only a doubt, since a station's clock may be behind."""
    if at_s is None or at_s <= time.time() + margin_s:
        return []
    return [f"{site.clock.local(at_s):%-d %B %Y, %H:%M} is in the future, by this station's clock."]
