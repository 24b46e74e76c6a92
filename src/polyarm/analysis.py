"""`Analysis`: every option of one analysis, by the names that flags, sweeps and the analysis file share."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from polyarm.data.options import ReadOptions
from polyarm.errors import InputError
from polyarm.files import Origin, PathLike, expanded
from polyarm.model.options import Model, Priors, Sampling
from polyarm.options import Options, homes_of, written
from polyarm.rendering.characters import harmless

if TYPE_CHECKING:
    from polyarm.data.network import Network

GROUPS: tuple[type[Options], ...] = (ReadOptions, Model, Priors, Sampling)
OPTIONS = homes_of(*GROUPS)

_BACKSLASHES = (
    "Between double quotes a backslash starts an escape. Write a Windows path with forward slashes, or between single "
    "quotes: data = 'C:\\trials\\data.csv'."
)


def option_key(name: str) -> str:
    """An option's key, from that or from its flag."""
    key = name.strip().lstrip("-").replace("-", "_")
    if key not in OPTIONS:
        close = difflib.get_close_matches(key, OPTIONS, 1)
        raise InputError(f"There is no option {name!r}." + (f" Did you mean {close[0]}?" if close else ""))
    return key


@dataclass(frozen=True)
class Analysis:
    data: str = ""
    read: ReadOptions = field(default_factory=ReadOptions)
    model: Model = field(default_factory=Model)
    sampling: Sampling = field(default_factory=Sampling)

    @classmethod
    def of(cls, network: "Network", model: Model, sampling: Sampling) -> "Analysis":
        return cls(harmless(network.source), network.options, model, sampling)

    def with_options(self, options: Mapping[str, Any]) -> "Analysis":
        """A copy, with options named as in `--vary`: `zero_correction`, `prior_tau`, `reference`, `seed`."""
        changes: dict[type[Options], dict[str, Any]] = {group: {} for group in GROUPS}
        for key, value in options.items():
            group, name = OPTIONS[option_key(key)]
            changes[group][name] = value
        model = replace(self.model, **changes[Model], priors=replace(self.model.priors, **changes[Priors]))
        return Analysis(
            self.data, replace(self.read, **changes[ReadOptions]), model, replace(self.sampling, **changes[Sampling])
        )

    def to_dict(self) -> dict[str, Any]:
        """The analysis file's content: the options that differ from their defaults, and always the seed."""
        sampling = replace(self.sampling, threads=None)
        chosen = {
            "data": self.data,
            **self.read.changed(),
            **self.model.changed(),
            **sampling.changed(),
            "seed": sampling.seed,
        }
        priors = {name: written(value) for name, value in self.model.priors.changed().items()}
        return {name: written(value) for name, value in chosen.items()} | ({"priors": priors} if priors else {})

    def to_toml(self) -> str:
        import tomli_w

        return tomli_w.dumps(self.to_dict())

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> "Analysis":
        options = dict(content)
        data, priors = options.pop("data", ""), options.pop("priors", {})
        if not isinstance(data, str) or not isinstance(priors, Mapping):
            raise InputError('In an analysis file, data is a file name such as "trials.csv", and [priors] is a table.')
        return cls(data).with_options(options | {Priors.key(name): value for name, value in priors.items()})


def data_origin(network: "Network") -> Origin:
    return Origin(network.source, network.source_path, network.source_hash)


def _parsed(text: str) -> Analysis:
    try:
        analysis = Analysis.from_dict(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        if re.search(r'=\s*"[^"\n]*\\', text):
            raise InputError(f"{error}. {_BACKSLASHES}") from None
        raise InputError(str(error)) from None
    if not analysis.data:
        raise InputError('name the data file in a line such as data = "trials.csv".')
    if re.search(r"[\x00-\x1f]", analysis.data):  # as in "C:\trials\new.csv", which is valid TOML
        raise InputError(f"the name of the data file holds a control character. {_BACKSLASHES}")
    return analysis


def read_analysis(source: PathLike) -> Analysis:
    """From a TOML file. Its `data` are found from the file's own folder, or with `~` from the home folder."""
    path = expanded(source)
    try:
        analysis = _parsed(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: an analysis file is text in UTF-8, and this is not. Save it as UTF-8.") from None
    except (OSError, InputError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    return replace(analysis, data=str(path.parent / expanded(analysis.data)))


def analysis_at(source: PathLike) -> Analysis:
    """That of an analysis file, or the defaults for a data file."""
    return read_analysis(source) if expanded(source).suffix.lower() == ".toml" else Analysis(str(source))
