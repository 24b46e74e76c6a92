import textwrap
from importlib.resources import files
from pathlib import Path

import pytest

from polyarm.errors import DataError
from polyarm.reading.networks import read


@pytest.fixture(scope="session")
def smoking_network():
    return read(files("polyarm.examples") / "smoking.csv")


@pytest.fixture(scope="session")
def faults():
    """The folder of small invented files that are easy to misread."""
    return Path(__file__).parent / "faults"


@pytest.fixture
def read_text(tmp_path):
    """Read indented text as a file."""

    def reader(text, name="data.csv", **options):
        (tmp_path / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return read(tmp_path / name, **options)

    return reader


@pytest.fixture
def refusal(read_text):
    """The message with which text is refused."""

    def message(text, name="data.csv", **options):
        with pytest.raises(DataError) as raised:
            read_text(text, name, **options)
        return str(raised.value)

    return message
