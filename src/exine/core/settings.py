"""Strict settings, and errors that name the setting at fault."""

import difflib
from pathlib import Path
from typing import Any, TypeVar

import tomli
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from exine.core.errors import InputError

MAX_SETTINGS_BYTES = 1_000_000

Model = TypeVar("Model", bound=BaseModel)


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                near = difflib.get_close_matches(key, cls.model_fields, n=1)
                hint = f"Did you mean {near[0]!r}?" if near else f"Known: {list(cls.model_fields)}."
                raise ValueError(f"there is no setting {key!r}. {hint}")
        return given


def validated(model: type[Model], values: Any, source: object) -> Model:
    """`values` as a `model`, or an InputError with a line for each fault in `source`."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        faults = [
            f"  {'.'.join(map(str, fault['loc'])) or 'top level'}: "
            + str(fault["ctx"]["error"] if fault["type"] == "value_error" else fault["msg"])
            for fault in error.errors()[:10]
        ]
        raise InputError("\n".join([f"{source} cannot be used:", *faults])) from None


def read_settings(model: type[Model], path: Path) -> Model:
    if path.stat().st_size > MAX_SETTINGS_BYTES:
        raise InputError(f"{path} is over {MAX_SETTINGS_BYTES:,} bytes, too large for settings.")
    try:
        values = tomli.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from None
    return validated(model, values, path)
