"""Imported years of many taxa, for the public pages."""

import math
from datetime import date, timedelta

from exine.runtime.counts.clock import days_from
from exine.runtime.counts.statuses import Basis
from exine.runtime.exchange.importing import import_table
from exine.runtime.exchange.layouts import Hints
from exine.runtime.taxa.files import read_taxa

_LIST = read_taxa()
_PLANTS = [it for it in _LIST if not _LIST.is_spore(it) and not _LIST.descendants([it])]
# The longest common names are the hardest to fit on a phone.
THIRTY = sorted(_PLANTS, key=lambda it: (it != "Betula", -len(_LIST.common_name(it, "de"))))[:30]


def import_days(store, values_by_day, site="roof"):
    """Each day has a dict of taxa's values. A taxon that it lacks was not measured."""
    taxa = list(dict.fromkeys(taxon for values in values_by_day.values() for taxon in values))
    lines = [["date", *taxa]]
    lines += [[day, *(it.get(taxon, "NA") for taxon in taxa)] for day, it in values_by_day.items()]
    content = "\n".join(",".join(map(str, line)) for line in lines).encode()
    import_table(store, content, site, "UTC", hints=Hints(basis=Basis.REVIEWED))


def days_up_to(last, count):
    return days_from(last - timedelta(days=count - 1), last)


def seasons(days, taxa):
    """Each taxon has a peak of its own height, on a day of its own."""

    def value(day: date, number):
        distance = (day.timetuple().tm_yday - 40 - 37 * number % 200) / 20
        return round(
            10 ** (1 + number % 3) * (1 + day.toordinal() % 5) * math.exp(-(distance**2)), 1
        )

    return {day: {taxon: value(day, n) for n, taxon in enumerate(taxa)} for day in days}
