from support.released import rows_in


def test_a_released_count_is_in_force_with_the_reader_of_its_journal_entry(released):
    entries = rows_in(released.data_dir / "exine.sqlite")["journal"]
    (who,) = {it["who"] for it in entries if it["action"] == "count"}
    machine, person = released.exine.json("manual list W16-0")
    assert (machine["reader"], machine["is_in_force"]) == ("machine", False)
    assert (person["reader"], person["area_mm2"], person["is_in_force"]) == (who, 86.4, True)
    assert person["read_on"] is not None
