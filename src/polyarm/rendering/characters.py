"""Users' text, made safe to print."""

import re

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Without the control characters by which a label could act on a terminal. Bytes that are no text are escaped."""
    return _CONTROLS.sub(" ", text).encode(errors="backslashreplace").decode()
