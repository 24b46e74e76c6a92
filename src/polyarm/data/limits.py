"""The largest inputs that polyarm reads."""

from polyarm.errors import DataError

LIMITS = {
    "megabytes": 250,
    "rows": 1_000_000,
    "columns": 2_000,
    "cells": 50_000_000,
    "studies": 5_000,
    "treatments": 500,
    "arms in one study": 50,
}


def check_limit(what: str, found: int, *, spare: int = 0) -> None:
    """Refuse more than the limit. `spare` allows for titles and blank lines that have yet to be removed."""
    if found > LIMITS[what] + spare:
        raise DataError(f"The data have {found:,} {what}, and polyarm reads at most {LIMITS[what]:,}.")
