"""Prior distributions, and their text form: `normal(0, 2.5)`. A spread is an SD or a scale, never a precision."""

import math
import re
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

from polyarm.engine.families import Density, Family
from polyarm.errors import InputError
from polyarm.options import number, split_outside_parentheses

_POSITIVE = frozenset({"sd", "scale", "df", "rate", "shape", "sdlog", "eta", "events", "others"})
_LARGEST = 1e30  # so that squares and their sums stay finite


@dataclass(frozen=True)
class Prior:
    """The base of every prior. `str` gives text that `parse_prior` reads back."""

    name: ClassVar[str]
    _by_name: ClassVar[dict[str, type["Prior"]]] = {}

    def __init_subclass__(cls, name: str = "") -> None:
        if name:
            cls.name, Prior._by_name[name] = name, cls

    def __post_init__(self) -> None:
        for parameter in fields(self):
            check = number(0 if parameter.name in _POSITIVE else -_LARGEST, _LARGEST, ends=False)
            try:
                object.__setattr__(self, parameter.name, check(getattr(self, parameter.name)))
            except ValueError as error:
                raise InputError(f"the {parameter.name} of {self.name}: {error}") from None

    def __str__(self) -> str:
        return self.text(digits=17)

    def text(self, digits: int = 4) -> str:
        values = [getattr(self, parameter.name) for parameter in fields(self)]
        shown = [value if isinstance(value, str) else repr(float(f"{value:.{digits}g}")) for value in values]
        return f"{self.name}({', '.join(part.removesuffix('.0') for part in shown)})"

    @property
    def density(self) -> Density:
        raise InputError(f"{self} is a prior for a correlation matrix; it belongs in --prior-correlation.")

    @property
    def moments(self) -> tuple[float, float]:
        """The mean and the SD, which is infinite where it does not exist."""
        return math.nan, math.inf

    def widened(self, factor: float) -> "Prior":
        """The same family with its scale multiplied by `factor`."""
        changes: dict[str, Any] = {
            parameter.name: getattr(self, parameter.name) * (1 / factor if parameter.name == "rate" else factor)
            for parameter in fields(self)
            if parameter.name in ("sd", "scale", "rate")
        }
        return replace(self, **changes)


def _student_moments(df: float, scale: float) -> tuple[float, float]:
    """The mean of |t| and the root mean square."""
    if df <= 2:
        return math.nan, math.inf
    ratio = math.exp(math.lgamma((df + 1) / 2) - math.lgamma(df / 2))
    return 2 * scale * math.sqrt(df / math.pi) * ratio / (df - 1), scale * math.sqrt(df / (df - 2))


@dataclass(frozen=True)
class Normal(Prior, name="normal"):
    mean: float
    sd: float

    @property
    def density(self) -> Density:
        return Density(Family.NORMAL, self.mean, self.sd)

    @property
    def moments(self) -> tuple[float, float]:
        return self.mean, self.sd


@dataclass(frozen=True)
class StudentT(Prior, name="student_t"):
    df: float
    location: float
    scale: float

    @property
    def density(self) -> Density:
        return Density(Family.STUDENT, self.location, self.scale, self.df)

    @property
    def moments(self) -> tuple[float, float]:
        return self.location, _student_moments(self.df, self.scale)[1]


@dataclass(frozen=True)
class Cauchy(Prior, name="cauchy"):
    location: float
    scale: float

    @property
    def density(self) -> Density:
        return Density(Family.STUDENT, self.location, self.scale, 1.0)


@dataclass(frozen=True)
class TruncatedNormal(Prior, name="truncated_normal"):
    """The part of normal(mean, sd) above zero."""

    mean: float
    sd: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mean < -5 * self.sd:
            raise InputError(f"{self} has almost nothing above zero.")

    @property
    def density(self) -> Density:
        return Density(Family.NORMAL, self.mean, self.sd, lower=0.0)

    @property
    def moments(self) -> tuple[float, float]:
        cut = -self.mean / self.sd
        hazard = math.sqrt(2 / math.pi) * math.exp(-cut * cut / 2) / math.erfc(cut / math.sqrt(2))
        return self.mean + self.sd * hazard, self.sd * math.sqrt(1 + hazard * (cut - hazard))


@dataclass(frozen=True)
class HalfNormal(Prior, name="half_normal"):
    sd: float

    @property
    def density(self) -> Density:
        return TruncatedNormal(0, self.sd).density

    @property
    def moments(self) -> tuple[float, float]:
        return TruncatedNormal(0, self.sd).moments


@dataclass(frozen=True)
class HalfStudentT(Prior, name="half_student_t"):
    df: float
    scale: float

    @property
    def density(self) -> Density:
        return Density(Family.STUDENT, 0.0, self.scale, self.df, lower=0.0)

    @property
    def moments(self) -> tuple[float, float]:
        mean, root_mean_square = _student_moments(self.df, self.scale)
        return mean, math.sqrt(root_mean_square**2 - mean**2) if self.df > 2 else math.inf


@dataclass(frozen=True)
class HalfCauchy(Prior, name="half_cauchy"):
    scale: float

    @property
    def density(self) -> Density:
        return HalfStudentT(1, self.scale).density


@dataclass(frozen=True)
class Uniform(Prior, name="uniform"):
    lower: float
    upper: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lower >= self.upper:
            raise InputError(f"{self} needs its lower end below its upper end.")

    @property
    def density(self) -> Density:
        return Density(Family.FLAT, lower=self.lower, upper=self.upper)

    @property
    def moments(self) -> tuple[float, float]:
        return (self.lower + self.upper) / 2, (self.upper - self.lower) / math.sqrt(12)

    def widened(self, factor: float) -> Prior:
        anchor = self.lower if self.lower >= 0 else self.moments[0]
        return Uniform(anchor + factor * (self.lower - anchor), anchor + factor * (self.upper - anchor))


@dataclass(frozen=True)
class Gamma(Prior, name="gamma"):
    shape: float
    rate: float

    @property
    def density(self) -> Density:
        return Density(Family.GAMMA, 0.0, 1 / self.rate, self.shape, lower=0.0)

    @property
    def moments(self) -> tuple[float, float]:
        return self.shape / self.rate, math.sqrt(self.shape) / self.rate


@dataclass(frozen=True)
class Exponential(Prior, name="exponential"):
    rate: float

    @property
    def density(self) -> Density:
        return Gamma(1, self.rate).density

    @property
    def moments(self) -> tuple[float, float]:
        return Gamma(1, self.rate).moments


@dataclass(frozen=True)
class LogNormal(Prior, name="log_normal"):
    meanlog: float
    sdlog: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if abs(self.meanlog) > 50 or self.sdlog > 15:
            raise InputError(f"{self} is out of range; its arguments are the mean and SD of the logarithm.")

    @property
    def density(self) -> Density:
        return Density(Family.LOG_NORMAL, self.meanlog, self.sdlog, lower=0.0)

    @property
    def moments(self) -> tuple[float, float]:
        mean = math.exp(self.meanlog + self.sdlog**2 / 2)
        return mean, mean * math.sqrt(math.expm1(self.sdlog**2))

    def widened(self, factor: float) -> Prior:
        return LogNormal(self.meanlog + math.log(factor), self.sdlog)


@dataclass(frozen=True)
class LogStudentT(Prior, name="log_student_t"):
    """The logarithm is Student t."""

    df: float
    location: float
    scale: float

    @property
    def density(self) -> Density:
        return Density(Family.LOG_STUDENT, self.location, self.scale, self.df, lower=0.0)

    def widened(self, factor: float) -> Prior:
        return replace(self, location=self.location + math.log(factor))


@dataclass(frozen=True)
class Flat(Prior, name="flat"):
    """Allowed where the posterior stays proper."""

    @property
    def density(self) -> Density:
        return Density(Family.FLAT)


@dataclass(frozen=True)
class Beta(Prior, name="beta"):
    """Of a risk, as from so many patients with the event and so many without."""

    events: float
    others: float

    @property
    def density(self) -> Density:
        raise InputError(f"{self} describes a risk; it belongs in --absolute-baseline.")


@dataclass(frozen=True)
class LKJ(Prior, name="lkj"):
    """For a correlation matrix: 1 is uniform, and more draws it towards no correlation."""

    eta: float


def parse_prior(value: Any) -> Prior:
    """A prior, from itself or from text."""
    if isinstance(value, Prior):
        return value
    match = re.fullmatch(r"\s*([A-Za-z][\w -]*?)\s*(?:\((.*)\))?\s*", str(value).replace("−", "-"), re.DOTALL)
    known = {name.replace("_", ""): family for name, family in Prior._by_name.items()}
    family = known.get(re.sub("[ _-]", "", match[1].lower())) if match else None
    if not match or not family:
        raise InputError(f"{value!r} is not a prior such as normal(0, 2.5). Choose from {', '.join(Prior._by_name)}.")
    arguments = split_outside_parentheses(match[2] or "")
    try:
        return family(*arguments)
    except TypeError:
        expected = ", ".join(parameter.name for parameter in fields(family))
        raise InputError(f"{value!r} should have the form {family.name}({expected}).") from None
