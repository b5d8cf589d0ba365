"""Names, parents and spores, from the ways in to the figures."""

import random
import shutil
from datetime import date

import numpy as np
import pytest

from exine.core.errors import InputError
from exine.runtime.counts.statuses import STATUSES
from exine.runtime.counts.tape import Span
from exine.runtime.exchange.importing import import_table
from exine.runtime.reports.counts import count_intervals
from exine.runtime.reports.curves import load_curves
from exine.runtime.reports.level_table import level_table
from exine.runtime.store.audit.audits import draw_audit
from exine.runtime.store.counts.looked_for import set_looked_for
from exine.runtime.store.counts.manual import add_manual_count
from exine.runtime.store.review.decisions import label_grains
from exine.runtime.store.review.gallery import Scope, ids_by_doubt, label_counts
from exine.runtime.taxa.editing import add_synonym, add_taxon
from support.commands import InProcess
from support.network import BACKENDS, grain_ids, scan, serving, sync
from support.site_store import BY


@pytest.fixture
def exine(site_store):
    return InProcess(site_store.data_dir)


def days(store, taxon, column="count"):
    """Each day's figure, or its status where it has no value."""
    rows = store.rows("day", taxon)
    return [getattr(it, column) if it.status == "counted" else it.status for it in rows]


def by_eye(store, slide, **counts):
    add_manual_count(store, slide.name, {it: [n] for it, n in counts.items()}, area_mm2=86.4)


def test_spores_are_no_pollen_and_are_missing_where_nobody_counted_them(site_store, exine):
    first, second = site_store.slides(stop="2026-04-08 00:00")
    counts = "Poaceae=40 Olea=10 Alternaria=120 Cladosporium=4000"
    assert "50 grains and 4120 spores" in exine(f"manual add {first.name} {counts} --area-mm2 86.4")
    exine(f"manual add {second.name} Poaceae=4 --area-mm2 86.4")
    assert round(days(site_store, "total", "grains_per_m3")[0]) == 27
    assert days(site_store, "Cladosporium") == [4000, "taxon-unknown"]
    assert days(site_store, "total-spores") == [4120, "taxon-unknown"]
    assert days(site_store, "Epicoccum") == ["taxon-unknown"] * 2
    assert days(site_store, "Olea") == [10, 0]


def test_spores_have_their_own_area(site_store, exine):
    [slide] = site_store.slides()
    exine(f"manual add {slide.name} Poaceae=40 Alternaria=40 --area-mm2 86.4 --spore-area-mm2 21.6")
    [pollen], [spores] = site_store.rows("day"), site_store.rows("day", "Alternaria")
    assert (pollen.area_mm2, spores.area_mm2) == (86.4, 21.6)
    assert spores.grains_per_m3 == pytest.approx(4 * pollen.grains_per_m3)


def test_a_count_of_spores_alone_leaves_the_pollen_to_the_scan(site_store):
    scanned, bare = site_store.slides(stop="2026-04-08 00:00")
    scan(site_store, scanned, [5, 6])
    for slide in (scanned, bare):
        by_eye(site_store, slide, Alternaria=7)
    assert days(site_store, "total") == [2, "not-scanned"]
    assert days(site_store, "Alternaria") == [7, 7]
    add_manual_count(site_store, bare.name, {"Olea": [1], "Torula": [1]}, area_mm2=9, by=BY)
    with pytest.raises(InputError, match="would displace the pollen"):
        add_manual_count(site_store, bare.name, {"Torula": [2]}, area_mm2=9, by=BY)


def test_a_synonym_is_joined_and_a_slip_is_refused_until_it_is_added(site_store, exine):
    [slide] = site_store.slides()
    add = f"manual add {slide.name} Gramineae=40 Betual=3 --area-mm2 86.4"
    refusal = exine.refusal(add)
    assert "Did you mean Betula?" in refusal
    assert "exine taxon add Betual" in refusal
    assert days(site_store, "total") == ["not-scanned"]
    exine("taxon add Betual --group tree")
    exine(add)
    levels = {it["taxon"]: it["level"] for it in level_table(site_store, "roof").records()}
    assert (days(site_store, "Poaceae"), levels["Poaceae"], levels["Betual"]) == (
        [40],
        "high",
        "low",
    )
    assert "Did you mean Olea" in exine.refusal("report counts --site roof --taxon Olae")


def test_what_is_typed_in_review_is_a_rejection_a_refusal_or_a_listed_taxon(site_store):
    [slide] = site_store.slides()
    scan(site_store, slide, [(5, "my birch"), 6, 7, 8], taxa=["my birch", "Betula"])
    ids = grain_ids(site_store, slide)
    typed = ["My Birch", "non-pollen", "Bet", "Olea europaea"]
    labels = [label_grains(site_store, [it], name) for it, name in zip(ids, typed, strict=True)]
    assert labels == ["my birch", "not-pollen", "Betula", "Olea"]
    for name, reason in {
        "All pollen": "sum of all",
        "Car": "Did you mean Car",
        "x": "no taxon",
    }.items():
        with pytest.raises(InputError, match=reason):
            label_grains(site_store, ids, name)
    assert days(site_store, "total") == [3]


def test_a_candidate_that_is_a_spore_leaves_the_pollen_and_gives_no_concentration(site_store):
    [slide] = site_store.slides()
    scan(site_store, slide, [5, 6, (7, "birch")], taxa=["Betula", "birch", "Alternaria"])
    label_grains(site_store, grain_ids(site_store, slide)[:1], "Alternaria")
    assert days(site_store, "total") == days(site_store, "Betula") == [2]
    [spore] = site_store.rows("day", "Alternaria")
    assert (spore.status, spore.count) == ("taxon-unknown", None)
    shown = label_counts(site_store, slide.site, Span(*slide.span))
    assert [it[:2] for it in shown[:3]] == [("total", 2), ("Betula", 2), ("Alternaria", 1)]
    for label in ("total", "Betula"):
        scope = Scope(slide.site, Span(*slide.span), label)
        assert len(ids_by_doubt(site_store, scope, "all", most=9)) == 2


def test_a_parent_includes_its_children_once(site_store):
    [slide] = site_store.slides()
    by_eye(site_store, slide, Pinaceae=5, Pinus=10, Betula=2, Alnus=1)
    expected = {"total": 18, "Pinaceae": 15, "Pinus": 10, "Betulaceae": 3, "Fagaceae": 0}
    expected["Picea"] = "taxon-unknown"  # It may be among the five.
    assert {taxon: days(site_store, taxon)[0] for taxon in expected} == expected


def test_a_taxon_that_the_site_does_not_look_for_is_missing(site_store, exine):
    first, second = site_store.slides(stop="2026-04-08 00:00")
    by_eye(site_store, first, Betula=2, Alternaria=1)
    assert load_curves(site_store, "roof", taxa=["Ambrosia"]).values[0, 0] == 0
    exine("site taxa roof Betula Gramineae Cladosporium")
    assert np.isnan(load_curves(site_store, "roof", taxa=["Ambrosia"]).values[0, 0])
    exine("site taxa roof Betula Poaceae Ambrosia")
    by_eye(site_store, second, Betula=1)
    assert days(site_store, "Poaceae") == [0, 0]
    assert days(site_store, "Ambrosia") == ["taxon-unknown", 0]
    assert days(site_store, "Cladosporium") == [0, "taxon-unknown"]


def test_an_import_adds_synonyms_and_counts_no_child_twice(site_store):
    table = """date,Betula pendula,Betula pubescens,Pinaceae,Pinus,Oleaceae,Olea,Alternaria,Torula
        2026-04-01,1,2,12,10,1,30,5,6
        2026-04-02,NA,4,NA,7,0,2,5,NA"""
    [done] = import_table(site_store, table.encode(), "roof")
    assert done.taxa[:2] == ["Betula", "Pinaceae"]
    expected = {
        "Betula": [3, 4],
        "Pinaceae": [12, 7],
        "Oleaceae": [31, 2],  # Less than its child, so the column held only the rest.
        "total-spores": [11, "taxon-unknown"],
    }
    assert {it: days(site_store, it, "grains_per_m3") for it in expected} == expected
    assert load_curves(site_store, "roof", taxa=["Betulaceae"]).numbers(0) == [3, 4]
    import_table(site_store, b"date,Alnus\n2026-06-01,1", "roof")
    assert load_curves(site_store, "roof", taxa=["Betulaceae"]).numbers(0)[:2] == [None, None]


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_cache_and_the_server_agree_with_the_arithmetic_and_follow_the_list(
    site_store, tmp_path, backend
):
    add_taxon(site_store.data_dir, "Sporormiella", group="spore")
    names = ["Pinaceae", "Pinus", "Betula", "Poaceae", "Alternaria", "Pleospora", "Sporormiella"]
    rng, slides = random.Random(1), site_store.slides("2026-04-09 10:00", "2026-04-16 10:00")
    scan(site_store, slides[0], [5, (6, "Pinaceae"), (7, "Alternaria"), (8, "Qercus")])
    label_grains(site_store, grain_ids(site_store, slides[0])[:1], "Secale")
    for slide in slides[1:6]:
        size = rng.choice([1, 12])
        counts = {it: rng.choices(range(4), k=size) for it in rng.sample(names, 3)}
        add_manual_count(site_store, slide.name, counts, area_mm2=86.4)
    set_looked_for(site_store, "roof", ["Alnus", "Torula"], first_day=date(2026, 4, 13))
    import_table(site_store, b"date,Picea,Alternaria\n2026-04-22,1,2\n2026-04-23,1,NA", "roof")
    asked = [*names, "total", "total-spores", "Ascospores", "Torula", "Picea", "Zea", "Quercus"]
    asked += ["Betulaceae", "Alnus", "Olea"]
    (tmp_path / "server").mkdir()
    with serving(backend, tmp_path / "server") as hub:
        hub.connect(site_store)
        for steps in (["2h", "day"], ["day"]):
            sync(site_store)
            served = [row["status"] for row in hub.counts(taxon="Sporormiella")]
            assert served == [row.status for row in site_store.rows("day", "Sporormiella")]
            shutil.copy(site_store.data_dir / "taxa.toml", hub.database.data_dir)
            hub.assert_equals(site_store, taxa=asked, steps=steps)
            hub.assert_equals(site_store, steps=["day"])
            for step in steps:
                curves = load_curves(site_store, "roof", step, taxa=asked)
                period = {"first_day": curves.first_day, "last_day": curves.last_day}
                rows = count_intervals(site_store, "roof", step, taxa=asked, **period)
                cells = curves.cells.T.ravel()
                assert [STATUSES[it] for it in cells["status"]] == [it.status for it in rows]
                values = np.array([it.grains_per_m3 for it in rows], float)
                np.testing.assert_array_equal(cells["value"], values)
            add_synonym(site_store.data_dir, "Qercus", "Quercus")
    assert "Qercus" not in curves.present_taxa


def test_an_audit_leaves_out_spores_and_adds_children_to_their_parent(site_store):
    [slide] = site_store.slides(name="W")
    truth = ["Betula", "Alnus", "Alternaria", "Betula"] * 30
    scan(site_store, slide, [(0.1 + 0.39 * n, "unidentified") for n in range(len(truth))], taxa=())
    ids, drawn = grain_ids(site_store, slide), draw_audit(site_store, "W", size=60, seed=0).drawn
    answers = {grain: truth[ids.index(grain)] for grain in drawn}
    for label in set(truth):
        label_grains(site_store, [it for it in drawn if answers[it] == label], label)
    total, family, birch, alder = (
        site_store.rows("day", taxon)[0] for taxon in ("total", "Betulaceae", "Betula", "Alnus")
    )
    assert total.basis == "audited"
    assert total.count == pytest.approx(90, abs=15)
    assert family.grains_per_m3 == pytest.approx(birch.grains_per_m3 + alder.grains_per_m3)
    assert family.grains_per_m3 == pytest.approx(total.grains_per_m3)
    assert days(site_store, "Alternaria") == ["taxon-unknown"]
