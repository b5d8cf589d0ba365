"""A reader who searches the source for a class finds one definition."""

import re
from collections import Counter
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
FOLDERS = "calibration", "export", "firmware_bridge", "runtime", "src/exine/cli", "src/exine/core"


def test_no_class_name_is_defined_twice():
    files = [file for folder in FOLDERS for file in (CHECKOUT / folder).rglob("*.py")]
    source = "\n".join(file.read_text(encoding="utf-8") for file in files)
    names = Counter(re.findall(r"^class (\w+)", source, re.MULTILINE))
    assert "Scanner" in names
    assert not [name for name, count in names.items() if count > 1]
