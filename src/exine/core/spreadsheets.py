"""Text that stays text in a spreadsheet."""

_FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")


def as_text(name: str) -> str:
    """Quotes a cell that begins like a formula, which a spreadsheet would run."""
    return f"'{name}" if name.lstrip("'").startswith(_FORMULA_MARKS) else name


def from_text(cell: str) -> str:
    """Undoes `as_text`."""
    return cell.removeprefix("'") if cell.lstrip("'").startswith(_FORMULA_MARKS) else cell
