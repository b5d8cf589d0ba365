"""From no taxa to named ones: likeness, sheets of suggestions, and the way on to teaching."""

import html
import re
from itertools import groupby

import numpy as np
import pytest
from sqlalchemy import update

from exine.runtime.pollen.likeness import SHEET_SIZE, next_sheet
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.review.suggestions import named_examples
from exine.runtime.store.review.teachings import review_counts
from exine.runtime.store.scans import scans
from exine.runtime.store.tables import candidates
from support.drawn_crops import crop
from support.naming import SINGLE_S, clustered, name_by_sheets, scan_embedded
from support.pages import scan_drawn

LABELS = ["Betula", "Poaceae", "not-pollen"] * 20


def scanned(store, labels, **options):
    ids = scan_embedded(store, store.slides(name="W")[0], clustered(labels, **options))
    return dict(zip(ids, labels, strict=True))


@pytest.fixture
def truth(site_store):
    return scanned(site_store, LABELS)


def decided(store):
    return {it.id: it.label for it in scans.scan_candidates(store, 1) if it.label != "unidentified"}


def open_sheet(web):
    page = web.page("/naming")
    action = html.unescape(re.search(r'data-action="([^"]*)"', page)[1])
    return action, re.findall(r'data-id="(\d+)"', page)


def test_every_grain_gets_its_name_in_a_fraction_of_the_time(site_store):
    labels = ["Betula"] * 300 + ["Poaceae"] * 80 + ["not-pollen"] * 40 + ["Pinus"] * 6 + ["Olea"]
    truth = scanned(site_store, labels)
    effort = name_by_sheets(site_store, truth)
    assert decided(site_store) == truth
    assert effort.seconds() < SINGLE_S * len(truth) / 4


def test_naming_ends_even_if_likeness_says_nothing(site_store):
    truth = scanned(site_store, ["Betula", "Poaceae", "Olea", "Pinus", "Acer"] * 8, spread=0)
    truth = dict(zip(truth, sorted(truth.values()), strict=True))
    name_by_sheets(site_store, truth)
    assert decided(site_store) == truth


def test_the_embedder_tells_apart_what_the_stored_embeddings_do_not(site_store):
    labels = ["Betula", "Poaceae"] * 16
    kinds = {"Betula": ("grain", 20), "Poaceae": ("grain", 48)}
    crops = [crop(*kinds[label], seed) for seed, label in enumerate(labels)]
    ids = scan_embedded(site_store, site_store.slides()[0], np.ones((32, 4)), crops=crops)
    truth = dict(zip(ids, labels, strict=True))
    effort = name_by_sheets(site_store, truth, describes=True)
    assert decided(site_store) == truth
    assert (effort.sheets, effort.exceptions) == (1, 0)


@pytest.mark.parametrize("seed", range(30))
def test_a_sheet_is_never_empty_and_repeats_no_refused_suggestion(seed):
    rng = np.random.default_rng(seed)
    count, named = rng.choice([1, 2, 9, 150]), rng.choice([0, 1, 40])
    labels = rng.choice(list("abcdefgh"), count + named).tolist()
    features = clustered(labels, spread=rng.choice([0, 0.3, 3]))
    refused = {row: set(rng.choice(labels, row % 4)) for row in range(count)}
    groups = next_sheet(features[:count], features[count:], labels[count:], refused)
    rows = [row for group in groups for row in group.members]
    assert 0 < len(rows) == len(set(rows)) <= SHEET_SIZE
    assert not any(label in refused[row] for label, rows in groups for row in rows)


def test_a_sheet_stores_only_what_is_confirmed_and_is_undone_whole(web, site_store, truth):
    for grain in web.tiles("/naming"):
        web.label([grain], truth[grain])
    before = decided(site_store)
    action, shown = open_sheet(web)
    assert decided(site_store) == before
    assert "not the grains" in web.refusal(action, shown=" ".join(shown[1:]), tapped="")
    tapped, meanwhile, *others = map(int, shown)
    label_grains(site_store, [meanwhile], "Olea")
    before[meanwhile] = "Olea"
    for _ in range(2):  # As when the first reply is lost.
        web.submit(action, shown=" ".join(shown), tapped=tapped)
    assert decided(site_store) == before | {it: truth[it] for it in others}
    assert len({truth[it] for it in others}) == 3
    web.submit("/grains/undo")
    assert decided(site_store) == before


def test_names_stored_before_the_taxon_list_are_joined_or_left_out(site_store, truth):
    label_grains(site_store, [1, 2, 3], "Betula")
    with site_store.writing() as connection:
        for grain, name in ((2, "birch"), (3, "the odd ones")):
            connection.execute(update(candidates).filter_by(id=grain).values(person_label=name))
    assert named_examples(site_store, 10, "") == {1: "Betula", 2: "Betula"}
    assert review_counts(site_store) == {"Betula": 2, "the odd ones": 1}


def test_pages_by_likeness_keep_kinds_together_and_skip_no_grain(web, truth):
    seen = []
    while tiles := web.tiles(order="likeness", size=7, after=seen[-1] if seen else None):
        web.label(tiles[::2], "not-pollen")
        seen += tiles
    assert sorted(seen) == list(truth)
    assert len(list(groupby(map(truth.get, seen)))) == 3


def test_grains_without_a_comparable_embedding_come_last(web, site_store):
    embeddings = [np.ones(3), np.zeros(0), *clustered(LABELS[:6])]
    odd, bare, first, *_ = scan_embedded(site_store, site_store.slides()[0], embeddings)
    tiles = web.tiles(like=first)
    assert (tiles[:2], tiles[-2:]) == ([first, first + 3], [odd, bare])
    assert "has not described" in web.get(f"/review?like={bare}").text


def test_embeddings_of_different_networks_are_never_compared(web, site_store):
    """As after an upgrade. Where the old network put birch, the new one puts grass."""
    first, second = site_store.slides(name="W", stop="2026-04-08 00:00")
    labels = ["Betula", "Poaceae"] * 60
    old = scan_embedded(site_store, first, clustered(labels * 6))
    label_grains(site_store, old[2::2], "Betula")
    label_grains(site_store, old[3::2], "Poaceae")
    new = scan_embedded(site_store, second, clustered(labels), network="new")
    assert web.tiles(like=new[0], size=200)[-2:] == old[:2]
    assert web.tiles(like=old[0], size=200)[:2] == old[:2]
    truth = dict(zip([*old[:2], *new], labels[:2] + labels[::-1], strict=True))
    effort = name_by_sheets(site_store, truth)
    assert (effort.exceptions, effort.singles < 30) == (0, True)
    assert not web.tiles("/naming")


def test_grains_whose_pictures_were_purged_are_on_no_sheet(web, site_store, truth):
    for path in site_store.data_dir.rglob("*.crops"):
        path.unlink()
    assert "No unreviewed grain with a picture" in web.text("/naming")


def test_pages_explain_taxon_unknown_only_where_it_shows(web, site_store):
    grains = scan_drawn(site_store, site_store.slides()[0], ["Betula"] * 48)
    label_grains(site_store, grains[:2], "Betula")
    days = {"first": "2026-04-06", "last": "2026-04-06"}
    assert "is not a zero" in web.text("/reports", step="1h", taxon="Betula", **days)
    assert "is not a zero" not in web.text("/reports", step="1h", taxon="total", **days)
