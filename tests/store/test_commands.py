import pytest

from exine.runtime.store.drums.slides import get_slide
from support.commands import InProcess
from support.site_store import scan

SAMPLE = "sample add --site roof --width-mm 10 --height-mm 8"
NEXT_DRUM = "drum add --site roof --start 2026-03-30T12:00"


@pytest.fixture
def run(site_store):
    """With drum W13 in Madrid, cut and loaded."""
    run = InProcess(site_store.data_dir)
    run("site correct roof --timezone europe/madrid --why moved")
    run("drum add --site roof --name W13 --start '2026-03-23 12:00' --flow 10.2")
    run("drum stop W13 --at 2026-03-30T11:30 --flow 9.8")
    run("drum cut w13 --first-slot 1")
    return run


def test_the_week_s_log(run):
    run("drum flow W13 13.1 --meter resistance-free --at 2026-03-24T09:00Z")
    run("drum incident W13 --start 2026-03-25T02:00 --end 2026-03-25T04:00 --pump-off --note fuse")
    shown = run.json("drum show W13")
    assert shown["drum"]["hours"] == 166.5
    assert shown["pieces"][-1] == {
        "piece": 6,
        "start": "2026-03-29T13:00+02:00",
        "end": "2026-03-30T11:30+02:00",
        "mm": 45,
    }
    assert [flow["flow_l_min"] for flow in shown["flows"]] == [10.2, 9.8, 13.1]
    assert "fuse" in run("drum show W13")
    run("drum retract-flow W13 1 --why misread")
    run("drum retract-incident W13 1 --why 'other trap'")
    run("drum correct W13 --start 2026-03-23T12:10 --why notebook --who night-shift")
    *_, retraction, _, last = run.json("site history roof")
    assert (retraction["who"], retraction["details"]["flow_l_min"]) == ("tester", 10.2)
    assert (last["who"], last["why"]) == ("night-shift", "notebook")
    assert last["details"] == {"start": ["2026-03-23T12:00+01:00", "2026-03-23T12:10+01:00"]}


def test_the_holder(run, site_store):
    run("slide load W13-6 --slot 1 --direction reversed")
    run("slide unload W13-2")
    run(f"{SAMPLE} --start 2026-04-01T10:00 --end 2026-04-01T11:00 --air-m3 2 --name 007 --slot 3")
    names = [slide["name"] for slide in run.json("slide holder")]
    assert names == ["W13-6", "W13-1", "007", "W13-3", "W13-4", "W13-5"]
    assert "007" in run("slide holder")
    assert get_slide(site_store, "W13-6").deposit == (3, 0, 48, 14)
    assert run.json("sample correct 007 --air-m3 3 --why meter") == run.json("sample list")[0]
    run("drum correct W13 --stop 2026-03-26T12:00 --why 'came off early'")
    assert [slide["name"] for slide in run.json("slide holder")] == ["W13-1", "007"]


def test_mistakes_can_be_removed_until_they_are_scanned(run, site_store):
    run(f"{NEXT_DRUM} --stop 2026-03-31T12:00 --name W14 --flow 10")
    run("slide add --drum W14 --piece 0")
    assert "still has slides" in run.refusal("drum remove W14 --why typo")
    run("slide remove W14-0 --why typo")
    run("drum remove W14 --why typo")
    assert [drum["name"] for drum in run.json("drum list --site roof")] == ["W13"]
    scan(site_store, get_slide(site_store, "W13-0"))
    assert "was scanned" in run.refusal("slide remove W13-0 --why typo")
    assert "other way" in run.refusal("slide load W13-0 --slot 1 --direction reversed")
    assert [slide["scan"] for slide in run.json("slide list --drum W13")][:2] == [
        "finished",
        "none",
    ]


def test_decisions_reach_the_report(run, site_store):
    def counts():
        rows = run.json("report counts --site roof --taxon total --to 2026-03-23")["intervals"]
        return [row["count"] for row in rows[:2]]

    scan(site_store, get_slide(site_store, "W13-0"), [1, 1.5, 3])
    grain = run.json("grain list --slide W13-0")[0]
    assert grain["time"] == "2026-03-23T12:30+01:00"
    run(f"grain label {grain['id']} --as not-pollen")
    hours = "--site roof --from 2026-03-23T13:00 --to 2026-03-23T14:00 --why insect"
    run(f"hours withdraw {hours}")
    assert counts() == [1, None]
    run(f"hours restore {hours}")
    run(f"grain unlabel {grain['id']}")
    assert counts() == [2, 1]
    run("slide correct W13-0 --direction reversed --why arrow")
    assert counts() == [0, 0]


REFUSALS = {
    "site add Roof --timezone UTC": "already a site",
    "site add b --timezone Mars/Base": "not a time zone",
    "site add b --timezone UTC --day-start-hour 24": "0 to 23",
    "site add ' ' --timezone UTC": "printable",
    "drum list --site rof": "Did you mean 'roof'",
    "drum add --site roof --start 2026-03-30T11:00": "overlap",
    "drum add --site roof --start 2026-03-20T11:00 --stop 2026-03-23T12:01": "overlap",
    "drum add --site roof --start 2026-10-25T02:30": "happened twice",
    "drum add --site roof --start 2027-03-28T02:30": "did not exist",
    "drum add --site roof --start 03/04/2026": "not a time like",
    "drum add --site roof --start 0026-04-01T12:00": "year 26",
    f"{NEXT_DRUM} --stop 2026-04-06T12:01": "168 h",
    f"{NEXT_DRUM} --stop 2026-03-30T11:59": "not after the start",
    f"{NEXT_DRUM} --flow 13": "is odd",
    f"{NEXT_DRUM} --flow nan --accept-odd": "not a trap's flow",
    f"{NEXT_DRUM} --start-mark-mm inf": "start mark",
    "drum stop W13 --at 2026-03-30T11:00": "drum correct",
    "drum correct W13 --stop 2026-04-01T12:00 --why late": "168 h",
    "drum correct W13 --why nothing": "change nothing",
    "drum correct W13 --new-name W1 --why ''": "Say why",
    "drum flow W13 0 --accept-odd": "--pump-off",
    "drum flow W13 10 --at 2025-03-24T12:00": "outside the time",
    "drum incident W13 --start 2026-04-02T01:00 --end 2026-04-02T02:00 --pump-off": "outside",
    "drum retract-flow W13 99999999999999999999 --why typo": "no flow",
    "drum cut W13": "already on slide",
    "slide add --drum W13 --piece 7": "pieces 0 to 6",
    "slide load W13-0 --slot 0": "from 1",
    f"{SAMPLE} --start 2026-03-24T10:00 --end 2026-03-24T11:00 --air-m3 2": "overlap",
    f"{SAMPLE} --start 2026-04-24T10:00 --end 2026-04-24T11:00 --air-m3 0": "air_m3",
    "sample correct W13-0 --air-m3 1 --why typo": "piece of tape",
    "grain list --slide W13-0": "not been scanned",
    "grain label 99999999999999999999 --as Olea": "no grain",
    "grain label 1 --as Total": "cannot be a label",
    "hours restore --site roof --from 2026-03-24T10:00 --to 2026-03-24T11:00 --why a": "None of",
    "report counts --site roof --from 2026-03-25 --to 2026-03-24": "before it begins",
    "report counts --site roof --from 1950-01-01": "30 years",
}


def test_bad_input_is_refused_with_its_cause_and_changes_nothing(run):
    def everything():
        return [
            run(line) for line in ("site history roof", "drum list", "slide holder", "site list")
        ]

    before = everything()
    for line, cause in REFUSALS.items():
        assert cause in run.refusal(line), line
    assert everything() == before
