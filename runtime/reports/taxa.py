"""The taxon list and a site's own list, as records for people."""

from typing import Any

from exine.runtime.store.counts.looked_for import lists_of
from exine.runtime.store.database import Store
from exine.runtime.store.sites import site_by_name
from exine.runtime.store.typed_taxa import stored_names
from exine.runtime.taxa.taxon_list import TaxonList


def taxon_record(taxa: TaxonList, name: str) -> dict[str, Any]:
    return {"name": name, **taxa[name].model_dump()}


def unlisted_records(store: Store) -> list[dict[str, Any]]:
    """The stored names that the list lacks. Each counts as a pollen taxon of its own."""
    taxa = store.taxa
    with store.reading() as connection:
        names = sorted(name for name in stored_names(connection) if taxa.find(name) is None)
    return [{"name": name, "nearest": taxa.nearest(name)} for name in names]


def looked_for_records(store: Store, site: str) -> list[dict[str, Any]]:
    with store.reading() as connection:
        return [each._asdict() for each in lists_of(connection, site_by_name(connection, site))]
