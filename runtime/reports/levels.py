"""Pollen levels, which apply to daily means only. The schemes are data: see levels.toml."""

import math
from bisect import bisect_right
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, model_validator

from exine.core.errors import InputError
from exine.core.settings import Settings, read_settings

SHIPPED_LEVELS = Path(__file__).with_suffix(".toml")


class Level(NamedTuple):
    rank: int
    """0 for none, then from 1."""
    name: str


def _limit(given: Any) -> Any:
    is_over = isinstance(given, str) and given.startswith(">")
    return math.nextafter(float(given[1:]), math.inf) if is_over else given


class Group(Settings):
    limits: list[Annotated[float, BeforeValidator(_limit), Field(gt=0)]]
    taxa: list[str]


class Scheme(Settings):
    title: str
    names: list[str] = Field(min_length=2, max_length=5)
    groups: list[Group]

    @model_validator(mode="after")
    def _is_consistent(self) -> "Scheme":
        for group in self.groups:
            is_rising = all(low < high for low, high in pairwise(group.limits))
            if not is_rising or len(group.limits) != len(self.names) - 1:
                raise ValueError(f"{group.taxa} need {len(self.names) - 1} rising limits")
        taxa = [taxon.casefold() for group in self.groups for taxon in group.taxa]
        if twice := sorted({taxon for taxon in taxa if taxa.count(taxon) > 1}):
            raise ValueError(f"{twice[0]} is listed twice")
        return self

    def levels(self, taxon: str, daily_means: list[float | None]) -> list[Level | None]:
        """Each mean's level. None for a missing mean, and for a taxon that the scheme lacks."""
        own = (it for it in self.groups if taxon.casefold() in map(str.casefold, it.taxa))
        if (group := next(own, None)) is None:
            return [None] * len(daily_means)
        known = [Level(*each) for each in enumerate(["none", *self.names])]
        return [
            None if mean is None else known[(mean > 0) + bisect_right(group.limits, mean)]
            for mean in daily_means
        ]


class Schemes(Settings):
    version: Literal[1] = 1
    default: str
    schemes: dict[str, Scheme]

    def named(self, name: str | None) -> Scheme:
        name = name or self.default
        if name not in self.schemes:
            raise InputError(f"There is no scheme {name!r}. Known: {', '.join(self.schemes)}.")
        return self.schemes[name]


def read_schemes(data_dir: Path) -> Schemes:
    """Reads the data folder's own levels.toml, or else the shipped one."""
    own = data_dir / SHIPPED_LEVELS.name
    return read_settings(Schemes, own if own.exists() else SHIPPED_LEVELS)


def editable_schemes(data_dir: Path) -> Path:
    """The data folder's own file, which begins as a copy of the shipped one."""
    own = data_dir / SHIPPED_LEVELS.name
    if not own.exists():
        own.write_bytes(SHIPPED_LEVELS.read_bytes())
    return own
