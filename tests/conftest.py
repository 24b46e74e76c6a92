from pathlib import Path

import pytest

import polyarm as pa
from polyarm.examples import FOLDER

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("the reference data in ../shared are absent")
    return SHARED


@pytest.fixture(scope="session")
def smoking():
    return pa.read(FOLDER / "smoking.csv", better="higher")


@pytest.fixture(scope="session")
def myeloma():
    return pa.read(FOLDER / "myeloma.csv", categories=["complete", "partial", "less_than_partial"], reference="Dex")
