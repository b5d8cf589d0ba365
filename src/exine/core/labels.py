"""The labels that are not taxa."""

NOT_POLLEN = "not-pollen"
"""A rejected candidate. It is kept for review and counts nowhere."""

UNIDENTIFIED = "unidentified"
"""Pollen of no taught taxon. It counts in total pollen."""

TOTAL = "total"
"""The series of all pollen, the unidentified included."""

TOTAL_SPORES = "total-spores"
"""The series of all the spores that were looked for."""
