import pytest

from exine.core.errors import InputError
from exine.runtime.taxa.files import read_taxa
from exine.runtime.taxa.taxon_list import LANGUAGES

TAXA = read_taxa()


@pytest.mark.parametrize(
    ("name", "listed"),
    [
        ("Gramineae", "Poaceae"),
        (" betula  PENDULA", "Betula"),
        ("Betula_cf_pendula", "Betula"),
        ("Betula sp.", "Betula"),
        ("Olea europaea", "Olea"),
        ("Quercus robur", "Quercus"),
        ("Phleum pratense", "Poaceae"),
        ("Cupressaceae, Taxaceae", "Cupressaceae-Taxaceae"),
        ("Graser", "Poaceae"),
        ("kabetu", "Betula"),
        ("non-pollen", "not-pollen"),
        ("All pollen", "total"),
        ("Totale", "total"),
        ("Quercus ilex", "Quercus"),
        ("Platanus x acerifolia", "Platanus"),
        ("Olea europaea L.", "Olea"),
        ("Betula error", None),
        *((f"Betula {it}", None) for it in ("livello", "riesgo", "Poleno", "prognose", "manuale")),
        ("Acer negundo", "Acer"),
        ("Umbellifereae", "Apiaceae"),
        ("Platanacee", "Platanus"),
        ("TILIACEES", "Tilia"),
        ("Graeser", "Poaceae"),
        ("Ambroisies", "Ambrosia"),
        ("Mold", "total-spores"),
        ("Mercury", None),
        ("Betual", None),
        ("Betula forecast", None),
        ("Betula Alnus", None),
        ("Total rain", None),
        ("pollen", None),
        ("", None),
    ],
)
def test_a_name_is_found_under_its_listed_type(name, listed):
    assert TAXA.find(name) == listed


def test_an_unlisted_plant_is_not_taken_for_the_weather():
    assert all(map(TAXA.may_be_taxon, ["T. baccata", "Rainfarn", "Long grass", "Thymbra"]))
    assert not any(map(TAXA.may_be_taxon, ["T", "T (°C)", "Rainfall", "Long", "debris"]))


def test_every_shipped_name_in_every_language_leads_back_to_its_taxon():
    for name, taxon in TAXA.items():
        spellings = [name, *taxon.synonyms, *(taxon.names[each] for each in LANGUAGES)]
        assert {each: TAXA.find(each) for each in spellings} == dict.fromkeys(spellings, name)


def test_an_unknown_name_is_refused_with_the_nearest():
    with pytest.raises(InputError, match="Did you mean Betula"):
        TAXA.resolve("Betual")
    assert TAXA.completions("Bet") == ["Betula"]


def test_a_data_folder_adds_to_the_list_and_changes_it(tmp_path):
    (tmp_path / "taxa.toml").write_text(
        '[taxa.Betula]\ncodes = { ean = "BETU" }\n'
        '[taxa."Quercus ilex"]\ngroup = "tree"\nparent = "Quercus"\n'
    )
    taxa = read_taxa(tmp_path)
    assert (taxa.find("betu"), taxa.common_name("Betula", "de")) == ("Betula", "Birke")
    assert taxa.ancestors(taxa.resolve("quercus ilex")) == ("Quercus", "Fagaceae")
    assert taxa.fingerprint != TAXA.fingerprint


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('[taxa.Betulaceae]\nparent = "Betula"', "own parent"),
        ('[taxa.Betula]\nparent = "Nothing"', "not listed"),
        ('[taxa.Betula]\nparent = "Alternaria"', "both be pollen"),
        ('[taxa.Betula]\nsynonyms = ["Gramineae"]', "both Betula and Poaceae"),
        ('[taxa.betula]\ngroup = "tree"', "both Betula and betula"),
        ('[taxa.Totale]\ngroup = "tree"', "cannot name a taxon"),
        ("[taxa.Thymbra]", "group"),
        ('[taxa.Betula]\nsynonym = ["x"]', "Did you mean 'synonyms'"),
    ],
)
def test_a_fault_in_the_file_is_named(tmp_path, text, fault):
    (tmp_path / "taxa.toml").write_text(text)
    with pytest.raises(InputError, match=fault):
        read_taxa(tmp_path)
