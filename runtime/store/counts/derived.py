"""A cache of derived values, by the week. The triggers that queue the sync also empty it.

A week is claimed before it is worked out. A change in between deletes the claim, and so a
result that is already stale finds no row to go into.
"""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version

from sqlalchemy import Connection, bindparam, insert, select, update

from exine.runtime.counts import method
from exine.runtime.counts.tape import Span
from exine.runtime.store.database import Store, StoreError
from exine.runtime.store.engine import taxa_of
from exine.runtime.store.sites import Site, site_by_id
from exine.runtime.store.tables import derived_weeks
from exine.runtime.taxa.taxon_list import TaxonList

_TABLE = derived_weeks.c
_BUILD = version("exine")
_FILL = update(derived_weeks).where(
    _TABLE.site_id == bindparam("site"),
    _TABLE.start_s == bindparam("week_s"),
    _TABLE.made_by == bindparam("claim"),
)


def _maker(taxa: TaxonList) -> str:
    """Marks a cached week. Another method or taxon list gives other figures, and another build
    may pack them differently, so a week with any other mark is worked out anew."""
    return f"method {method.METHOD_VERSION}, exine {_BUILD}, taxa {taxa.fingerprint}"


def cached_weeks(connection: Connection, site: Site, kind: str, period: Span) -> dict[int, bytes]:
    """The content of each cached week that starts within the period, by its start."""
    query = select(_TABLE.start_s, _TABLE.content).filter_by(site_id=site.id, kind=kind)
    query = query.where(
        _TABLE.made_by == _maker(taxa_of(connection)), _TABLE.start_s.between(*period)
    )
    return dict(connection.execute(query).all())


def claim_weeks(store: Store, site: Site, kind: str, weeks: Sequence[Span]) -> str:
    """Returns the claim for `fill_weeks`. A full or read-only disk only costs the cache."""
    claim = f"{secrets.token_hex(8)} {_maker(store.taxa)}"
    same = {"site_id": site.id, "kind": kind, "made_by": claim, "content": b""}
    with suppress(StoreError), store.writing() as connection:
        if site_by_id(connection, site.id) == site:
            rows = [same | week._asdict() for week in weeks]
            connection.execute(insert(derived_weeks).prefix_with("OR REPLACE"), rows)
    return claim


def fill_weeks(store: Store, site: Site, claim: str, contents: Mapping[int, bytes]) -> None:
    same = {"site": site.id, "claim": claim, "made_by": claim.partition(" ")[2]}
    rows = [same | {"week_s": start_s, "content": it} for start_s, it in contents.items()]
    with suppress(StoreError), store.writing() as connection:
        connection.execute(_FILL, rows)
