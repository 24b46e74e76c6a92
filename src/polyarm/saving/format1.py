"""Format 1: the keys of a saved network fit's JSON record, the type of each, and the field that each one fills.

Files outlive the code, so no key here is ever renamed or removed. A new field goes under `when_set`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from polyarm.data.conversions import Conversions
from polyarm.data.network import Network
from polyarm.data.options import ReadOptions
from polyarm.data.targets import names_a_file
from polyarm.engine.sampler.converging import Run
from polyarm.errors import ModelError
from polyarm.findings import Finding, listed
from polyarm.model.options import Model, Priors, Sampling
from polyarm.options import written
from polyarm.version import __version__

Record: TypeAlias = dict[str, Any]
Value = TypeVar("Value")

_DTYPES: dict[str, Any] = {"float": float, "integer": np.intp, "boolean": bool, "text": object}
_KINDS = {"f": "float", "i": "integer", "u": "integer", "b": "boolean"}


class Type(NamedTuple):
    """How a value becomes JSON, and how it comes back."""

    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


@dataclass(frozen=True)
class Schema(Generic[Value]):
    """The keys under which a file holds a dataclass. One that a file may lack leaves its field at the default."""

    kind: type[Value]
    required: Mapping[str, Type]
    optional: Mapping[str, Type] = field(default_factory=dict)  # always written, but 0.1.0 lacked them
    when_set: Mapping[str, Type] = field(default_factory=dict)  # so that a file without them opens in earlier versions
    unsaved: tuple[str, ...] = ()
    renamed: Mapping[str, str] = field(default_factory=dict)  # from a key to its field, where they differ

    @property
    def types(self) -> dict[str, Type]:
        return {**self.required, **self.optional, **self.when_set}

    def field_of(self, key: str) -> str:
        return self.renamed.get(key, key)

    def write(self, value: Value) -> Record:
        record = {}
        for key, own in self.types.items():
            name = self.field_of(key)
            if key not in self.when_set or getattr(value, name) != getattr(self.kind, name):
                record[key] = own.write(getattr(value, name))
        return record

    def read(self, record: Record) -> Value:
        types = self.types
        if unknown := sorted(record.keys() - {*types, *self.unsaved}):
            raise ModelError(f"it holds {listed(unknown)}, which polyarm {__version__} does not know. Upgrade polyarm.")
        held = [key for key in types if key in record or key in self.required]
        return self.kind(**{self.field_of(key): types[key].read(record[key]) for key in held})


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _read_array(tagged: Record) -> Any:
    ((kind, values),) = tagged.items()
    return np.array(values, _DTYPES[kind])


def _write_finding(finding: Finding) -> Record:
    """Without its code, since a version that knows no codes would refuse the file. The record's `codes` has it."""
    return {
        "check": finding.check,
        "severity": finding.severity,
        "subjects": finding.subjects,
        "message": finding.message,
    }


def _read_finding(saved: Record) -> Finding:
    return Finding(saved["check"], saved["severity"], tuple(saved["subjects"]), saved["message"])


def with_codes(findings: tuple[Finding, ...], codes: Sequence[str] | None) -> tuple[Finding, ...]:
    """A finding that was saved without a code keeps its check as its code."""
    if codes is None:
        return findings
    return tuple(replace(finding, code=code) for finding, code in zip(findings, codes, strict=True))


def _tagged(tag: str, inner: Type) -> Type:
    """An object whose one key names its type."""
    return Type(lambda value: {tag: inner.write(value)}, lambda saved: inner.read(saved[tag]))


def _tuple_of(item: Type) -> Type:
    return Type(lambda values: list(map(item.write, values)), lambda saved: tuple(map(item.read, saved)))


def _mapping_of(item: Type) -> Type:
    def each(convert: Callable[[Any], Any]) -> Callable[[Record], Record]:
        return lambda values: {name: convert(value) for name, value in values.items()}

    return _tagged("mapping", Type(each(item.write), each(item.read)))


SCALAR = Type(_plain, _plain)  # a text, number, truth value or null
OPTION = Type(lambda value: None if value is None else written(value), _plain)  # as in an analysis file, or null
LABELS = _tuple_of(SCALAR)
ARRAY = Type(lambda values: {_KINDS.get(values.dtype.kind, "text"): values.tolist()}, _read_array)
FINDINGS = _tuple_of(_tagged("finding", Type(_write_finding, _read_finding)))


def _read_population(saved: Any) -> str | None:
    if saved is not None and (not isinstance(saved, str) or names_a_file(saved)):  # loading opens no other file
        raise ValueError("its population is not a study")
    return saved


# A study's name. Any other population is in format 2.
POPULATION = Type(lambda value: value if isinstance(value, str) else None, _read_population)


def _options(*keys: str) -> dict[str, Type]:
    """Each is checked, as it is read, by the converter that its option declares."""
    return dict.fromkeys(keys, OPTION)


READ_OPTIONS = Schema(
    ReadOptions,
    required=_options(
        *("study", "treatment", "events", "n", "exposure", "time", "mean", "sd", "se", "diff", "variance"),
        *("lower", "upper", "versus", "arm", "outcome", "treatment_class", "categories", "likelihood", "measure"),
        *("reference", "better", "exclude", "merge", "components", "ignore", "where", "sheet", "decimal"),
        *("spaced_thousands", "patient_rows", "repeated_arms", "confidence", "diff_scale", "assume_equal_arms"),
        *("contrast_tolerance",),
    ),
    optional=_options("header_row", "encoding", "first_category", "exclude_treatments", "shared_control", "keep_sums"),
    when_set=_options(
        *("median", "q1", "q3", "iqr", "min", "max", "cluster_size", "clusters", "icc"),
        *("reverse", "reverse_column", "impute_sd", "impute_within", "reference_part", "blank_unreported"),
        *("status", "censored", "event_value", "entry"),
    ),
)
_ARRAYS = _mapping_of(ARRAY)
CONVERSIONS = Type(lambda made: _ARRAYS.write(made.arrays), lambda saved: Conversions(**_ARRAYS.read(saved)))
NETWORK = Schema(
    Network,
    required={
        **dict.fromkeys(("studies", "treatments", "categories", "classes"), LABELS),
        **dict.fromkeys(("study", "treatment", "events", "n", "exposure", "time"), ARRAY),
        **dict.fromkeys(("mean", "sd", "se", "diff", "variance", "counts"), ARRAY),
        **dict.fromkeys(("likelihood", "reference", "measure", "better", "from_patients", "source"), SCALAR),
        "covariates": _ARRAYS,
        "columns": _mapping_of(SCALAR),
        "notes": FINDINGS,
        "options": _tagged("options", Type(READ_OPTIONS.write, READ_OPTIONS.read)),
    },
    optional={"source_hash": SCALAR},
    when_set={"conversions": CONVERSIONS},
    # A fit that is shared must not tell the user's folders. Several sources are a part of the record by themselves,
    # and patient rows are arrays, in format 2.
    unsaved=("source_path", "sources", "patient_rows"),
)
MODEL = Schema(
    Model,
    required=_options(
        *("effects", "heterogeneity", "student_df", "link", "zero_correction", "regression", "interactions"),
        *("centre", "class_effects", "class_sd", "combinations", "component_interactions", "inactive"),
        *("consistency", "split", "treatment_order", "unrelated_against", "at", "absolute_from"),
        *("absolute_studies", "absolute_treatment", "absolute_baseline", "absolute_rate", "follow_up"),
    ),
    optional=_options("arm_sd", "baselines"),
    when_set=_options(
        *("focus", "important", "risk_of_bias", "indirectness", "judgement", "by", "outcome_name"),
        *("prognostic", "margins", "complete_cases", "survival", "hazards", "times", "horizon"),
        *("covariate_correlation", "effect_time"),
    )
    | {"population": POPULATION},
    unsaved=("priors",),  # which are a part of the record by themselves
)
PRIORS = Schema(
    Priors,
    required=_options(
        *("effects", "baseline", "tau", "correlation", "coefficients", "class_sd", "interaction_sd", "cutpoints"),
        *("residual_sd", "effects_on", "baseline_on", "baseline_scale"),
    ),
    optional=_options("baseline_sd"),
    when_set=_options("spline_sd", "shape"),
)
SAMPLING = Schema(Sampling, required=_options("draws", "chains", "seed", "target_accept", "ess", "threads"))
RUN = Schema(
    Run,
    required=dict.fromkeys(
        ("chains", "draws", "warm_up", "target_accept", "step", "gradients", "divergences", "rhat", "ess"), SCALAR
    ),
)
