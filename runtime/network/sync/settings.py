"""Where a station sends its figures. The file holds the token, so only its owner may read it."""

import re
from pathlib import Path

from pydantic import AnyHttpUrl, SecretStr, field_validator, model_validator
from pydantic_core import from_json, to_json

from exine.core.errors import InputError
from exine.core.files import replace_durably
from exine.core.hosts import is_loopback
from exine.core.settings import Settings, validated

SETTINGS_NAME = "sync.json"
_VERSION = 1


class SyncSettings(Settings):
    version: int = _VERSION
    url: AnyHttpUrl
    token: SecretStr
    ca_file: Path | None = None
    allow_http: bool = False
    send_simulated: bool = False

    @property
    def address(self) -> str:
        return str(self.url).rstrip("/")

    @property
    def is_local(self) -> bool:
        return is_loopback(self.url.host or "")

    @field_validator("version")
    @classmethod
    def _is_readable(cls, version: int) -> int:
        if version != _VERSION:
            raise ValueError(f"this exine reads version {_VERSION}. Upgrade it")
        return version

    @field_validator("token")
    @classmethod
    def _looks_like_a_token(cls, token: SecretStr) -> SecretStr:
        if not re.fullmatch(r"[\w-]{20,200}", token.get_secret_value(), re.ASCII):
            raise ValueError("this is not a token as `exine server station add` prints it")
        return token

    @model_validator(mode="after")
    def _keeps_the_token_safe(self) -> "SyncSettings":
        if self.url.username or self.url.password or self.url.query or self.url.fragment:
            raise ValueError("give the server's address alone, like https://pollen.example.org")
        if self.url.scheme == "http" and not (self.is_local or self.allow_http):
            raise ValueError(
                "plain HTTP would show the token to the network. Use https:// or, inside a "
                "private network, add --allow-http"
            )
        return self


def is_connected(data_dir: Path) -> bool:
    return (data_dir / SETTINGS_NAME).exists()


def read_sync_settings(data_dir: Path) -> SyncSettings:
    if not is_connected(data_dir):
        raise InputError("This station has no server yet. Run `exine sync connect URL`.")
    path = data_dir / SETTINGS_NAME
    try:
        values = from_json(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}. Run `exine sync connect URL`.") from None
    return validated(SyncSettings, values, path)


def write_sync_settings(data_dir: Path, settings: SyncSettings) -> None:
    values = settings.model_dump() | {"token": settings.token.get_secret_value()}
    replace_durably(data_dir / SETTINGS_NAME, to_json(values, indent=2).decode())
