"""Standard output and error that are closed, full, or in an encoding that lacks some characters."""

import codecs
import io
import os
import sys
from typing import TextIO

from polyarm.rendering.characters import harmless

_SPELLED = str.maketrans({"∞": "inf", "×": "x", "−": "-"})


def _spell(error: UnicodeError) -> tuple[str, int]:
    """polyarm's own symbols in ASCII, and a label's letters as escapes, so that different labels stay different."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    lacking = error.object[error.start : error.end].translate(_SPELLED)
    return lacking.encode("ascii", "backslashreplace").decode(), error.end


def prepare_streams() -> None:
    codecs.register_error("polyarm", _spell)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed, or started without a console
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115 - it lasts as long as the process
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="polyarm")


def discard(stream: TextIO) -> None:
    """What a stream could not take would make Python fail again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _finish(stream: TextIO, text: str) -> None:
    try:
        print(text, end="", file=stream, flush=True)
    except OSError:
        discard(stream)


def complain(message: str) -> None:
    """A command's last words. The fault may be that the output itself, or the log beside it, is on a full disk."""
    _finish(sys.stdout, "")
    _finish(sys.stderr, f"polyarm: {harmless(message)}\n")
