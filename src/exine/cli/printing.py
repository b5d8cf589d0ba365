"""Prints records as a table or as JSON. No markup is read into users' text."""

import json
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any


def print_table(records: Sequence[Mapping[str, Any]]) -> None:
    from tabulate import tabulate

    # Left to itself, tabulate would print a slide named 007 as 7.
    print(tabulate(records, "keys", disable_numparse=True) if records else "None.")


def print_json(value: Any) -> None:
    """Prints one JSON value, which may hold dates, paths and dataclasses."""
    print(json.dumps(value, default=_plain))


def _plain(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if isinstance(value, Path) else vars(value)


def print_records(records: Sequence[Mapping[str, Any]], as_json: bool) -> None:
    if as_json:
        print_json(records)
    else:
        print_table(records)


def as_words(record: Mapping[str, Any]) -> dict[str, Any]:
    """The record with its lists and mappings written out, for a table."""

    def words(value: Any) -> Any:
        if isinstance(value, dict):
            value = [f"{key}={each}" for key, each in value.items()]
        return ", ".join(value) if isinstance(value, list) else value

    return {key: words(value) for key, value in record.items()}


def print_record(record: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(record)
    else:
        print_table([record])
