"""The formats of `exine export`. The command line imports this, so it imports nothing heavy."""

from enum import Enum


class Format(str, Enum):
    TIDY = "tidy"
    XLSX = "xlsx"
    AEROBIOLOGY_DAILY = "aerobiology-daily"
    AEROBIOLOGY_SUBDAILY = "aerobiology-subdaily"
    METEOSWISS = "meteoswiss"


FORMAT_TITLES = {
    Format.TIDY: "Tidy CSV",
    Format.XLSX: "Excel workbook",
    Format.AEROBIOLOGY_DAILY: "AeRobiology, daily",
    Format.AEROBIOLOGY_SUBDAILY: "AeRobiology, sub-daily",
    Format.METEOSWISS: "MeteoSwiss",
}
