"""Text that a spreadsheet would run as a formula gets an apostrophe before it in CSV, which `load` takes off again."""

import re

# Text that merely looks guarded is guarded too, or it would lose its own apostrophe on the way back.
_FORMULA = "'*[ ]*[-=+@\t\r\n]"
GUARDED = f"^'({_FORMULA})"

_starts_formula = re.compile(_FORMULA).match


def guard(text: str) -> str:
    return f"'{text}" if _starts_formula(text) else text


def unguard(text: str) -> str:
    return re.sub(GUARDED, r"\1", text)
