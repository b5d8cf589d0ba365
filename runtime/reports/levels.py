"""Pollen levels, which apply to daily means only. The schemes are data: see levels.toml."""

import math
from bisect import bisect_right
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, model_validator

from exine.core.errors import InputError
from exine.core.settings import Settings, read_settings
from exine.runtime.reports.amounts import amount
from exine.runtime.taxa.files import read_taxa
from exine.runtime.taxa.taxon_list import TaxonGroup, TaxonList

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
    taxa: list[str] = Field(default_factory=list)
    every: TaxonGroup | None = None
    """The limits hold for every tree, grass, weed or spore that the scheme does not name."""

    @property
    def starts(self) -> list[str]:
        """The limits as they are written in the file."""
        return [f"{'>' * (limit != round(limit, 9))}{limit:,.9g}" for limit in self.limits]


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

    def group_of(self, taxon: str, taxon_list: TaxonList) -> Group | None:
        """The limits for the taxon, or else for its nearest ancestor, or else for all its group."""
        taxon = taxon_list.canonical(taxon)
        named = [(name, group) for group in self.groups for name in group.taxa]
        by_name = {taxon_list.canonical(name).casefold(): group for name, group in named}
        by_name |= {name.casefold(): group for name, group in named}
        for name in (taxon, *taxon_list.ancestors(taxon)):
            if name.casefold() in by_name:
                return by_name[name.casefold()]
        kind = taxon_list[taxon].group if taxon in taxon_list else None
        return next((group for group in self.groups if kind and kind == group.every), None)

    def printed(self, taxon: str, mean: float | None, taxon_list: TaxonList) -> str:
        """The mean as text that fits its level."""
        group = self.group_of(taxon, taxon_list)
        return amount(mean, group.limits if group else ())

    def levels(
        self, taxon: str, daily_means: list[float | None], taxon_list: TaxonList | None = None
    ) -> list[Level | None]:
        """Each mean's level. None for a missing mean, and for a taxon that the scheme lacks."""
        if (group := self.group_of(taxon, taxon_list or read_taxa())) is None:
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

    @property
    def titles(self) -> list[tuple[str, str]]:
        """Each scheme's name and title."""
        return [(name, scheme.title) for name, scheme in self.schemes.items()]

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
