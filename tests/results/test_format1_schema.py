import json
from dataclasses import dataclass, fields
from pathlib import Path

import h5py
import pytest

import polyarm as pa
from polyarm.saving import format1

FOLDER = Path(__file__).with_name("format1")
SCHEMAS = [value for value in vars(format1).values() if isinstance(value, format1.Schema)]
each_schema = pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: schema.kind.__name__)


def record_of(path):
    with h5py.File(path) as file:
        return json.loads(file["polyarm/record"][()].tobytes())


@each_schema
def test_the_schema_mentions_every_field_once(schema):
    keys = [*schema.required, *schema.optional, *schema.when_set]
    assert sorted([*map(schema.field_of, keys), *schema.unsaved]) == sorted(field.name for field in fields(schema.kind))


@each_schema
def test_the_required_keys_are_those_of_the_first_release(schema):
    record = record_of(FOLDER / "common.nc")
    record["readoptions"] = record["network"]["options"]["options"]
    assert set(schema.required) == set(record[schema.kind.__name__.lower()])


@dataclass(frozen=True)
class Toy:
    size: int
    focus: tuple = ()


TOY = format1.Schema(Toy, {"n": format1.SCALAR}, when_set={"focus": format1.LABELS}, renamed={"n": "size"})


@pytest.mark.parametrize(("toy", "record"), [(Toy(3), {"n": 3}), (Toy(3, ("A",)), {"n": 3, "focus": ["A"]})])
def test_a_renamed_field_keeps_its_key_and_a_later_one_is_written_only_when_set(toy, record):
    assert TOY.write(toy) == record
    assert TOY.read(record) == toy


def test_codes_are_saved_apart_from_their_findings(tmp_path):
    pa.load(FOLDER / "smd.nc").save(tmp_path / "again.nc")
    record = record_of(tmp_path / "again.nc")
    assert "refit.smd_variance" in record["codes"]["outdated"]
    assert set(record["outdated"][0]["finding"]) == {"check", "severity", "subjects", "message"}


def test_a_finding_saved_without_a_code_keeps_its_check():
    saved = [note["finding"]["check"] for note in record_of(FOLDER / "ratios_from_arm_sizes.nc")["network"]["notes"]]
    notes = pa.load(FOLDER / "ratios_from_arm_sizes.nc").network.notes
    assert saved
    assert [note.code for note in notes[: len(saved)]] == saved
