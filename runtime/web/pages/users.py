"""The users who may log in. They are kept in a file, so that a broken database locks nobody out."""

import json
from pathlib import Path
from typing import Literal

from exine.core.errors import InputError
from exine.core.files import replace_durably
from exine.core.settings import Settings, validated
from exine.runtime.store.names import clean_name
from exine.runtime.web.kit.logins import hash_password

_FILE_NAME = "web-users.json"


class _Users(Settings):
    version: Literal[1] = 1
    password_hashes: dict[str, str]


def password_hashes(data_dir: Path) -> dict[str, str]:
    path = data_dir.expanduser() / _FILE_NAME
    try:
        values = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}. Delete it, and add the users.") from None
    return validated(_Users, values, path).password_hashes


def spelling_of(data_dir: Path, name: str) -> str | None:
    """The user's name as stored, whatever case it is typed in; None if there is no such user."""
    known = {each.casefold(): each for each in password_hashes(data_dir)}
    return known.get(" ".join(name.split()).casefold())


def set_password(data_dir: Path, name: str, password: str) -> None:
    """Sets a user's password, and adds the user if need be."""
    name = spelling_of(data_dir, name) or clean_name(name)
    _write(data_dir, password_hashes(data_dir) | {name: hash_password(password)})


def remove_user(data_dir: Path, name: str) -> None:
    if (known := spelling_of(data_dir, name)) is None:
        raise InputError(f"There is no user named {name!r}. See `exine web user list`.")
    hashes = password_hashes(data_dir)
    del hashes[known]
    _write(data_dir, hashes)


def _write(data_dir: Path, hashes: dict[str, str]) -> None:
    data_dir.expanduser().mkdir(parents=True, exist_ok=True)
    text = _Users(password_hashes=hashes).model_dump_json(indent=2)
    replace_durably(data_dir.expanduser() / _FILE_NAME, text)
