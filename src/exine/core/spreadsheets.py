"""Text that stays text in a spreadsheet."""


def as_text(name: str) -> str:
    """Quotes a cell that begins like a formula, which a spreadsheet would run."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
