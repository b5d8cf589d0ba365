"""Types for the fields of a form that may be left empty, which a browser sends as empty values."""

from datetime import date
from typing import Annotated

from pydantic import BeforeValidator

EMPTY_AS_NONE = BeforeValidator(lambda text: text or None)
FormDay = Annotated[date | None, EMPTY_AS_NONE]
FormYear = Annotated[int | None, EMPTY_AS_NONE]
