"""Text as editors and spreadsheets save it."""

from bs4.dammit import UnicodeDammit


def decoded(content: bytes) -> str:
    """Decodes by byte order mark, else as UTF-8, else cp1252: a guess fails on few accents."""
    return UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
