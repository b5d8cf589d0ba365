"""Where a site's trap stands. A station stores it, sends it to its server and exports it."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from exine.core.errors import InputError


def _one_line(text: str) -> str:
    text = " ".join(text.split())
    if not text.isprintable():
        raise ValueError("it may hold only printable characters")
    return text


class SiteDetails(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    latitude: Annotated[float, Field(ge=-90, le=90)] | None = None
    longitude: Annotated[float, Field(ge=-180, le=180)] | None = None
    """Both in decimal degrees, north and east."""
    height_m: Annotated[float, Field(ge=-500, le=9000)] | None = None
    """Above sea level."""
    description: Annotated[str, Field(max_length=300), AfterValidator(_one_line)] = ""

    @model_validator(mode="after")
    def _has_both_coordinates(self) -> "SiteDetails":
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("it needs both a latitude and a longitude")
        return self


DETAILS = tuple(SiteDetails.model_fields)


def checked_details(values: dict[str, Any]) -> dict[str, Any]:
    """A value for each of DETAILS, taken from `values`."""
    try:
        return SiteDetails.model_validate(values).model_dump()
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0]).removesuffix("_m") if fault["loc"] else "place"
        reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it must")
        raise InputError(f"Check the site's {name}: {reason}.") from None
