"""`Analysis`: every option of one analysis, by the names that flags, sweeps and the analysis file share."""

import difflib
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from polyarm.data.options import ReadOptions
from polyarm.data.targets import Target, names_a_file
from polyarm.errors import InputError
from polyarm.files import Origin, PathLike, Paths, each_path, expanded
from polyarm.findings import listed
from polyarm.model.options import Model, Priors, Sampling
from polyarm.options import COMPARISON, Options, homes_of, written
from polyarm.rendering.characters import harmless

if TYPE_CHECKING:
    from polyarm.data.network import Network

Data: TypeAlias = str | tuple[str, ...]  # one file or several

GROUPS: tuple[type[Options], ...] = (ReadOptions, Model, Priors, Sampling)
OPTIONS = homes_of(*GROUPS)
_SELECTIONS = {"where", "exclude", "exclude_treatments", "merge"}
# The options that say what is analysed.
MAIN_COLUMNS = ("events", "mean", "median", "diff", "categories", "outcome", "status", "censored")
SPREAD_COLUMNS = ("sd", "se", "variance", "lower", "upper", "q1", "q3", "iqr", "min", "max")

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


def _data(files: Iterable[str]) -> Data:
    names = tuple(name for name in files if name)
    return names if names[1:] else "".join(names)


def without_folders(data: Data) -> Data:
    """A report tells none of the user's folders."""
    return _data(harmless(expanded(path).name) for path in each_path(data))


def _flattened(content: Mapping[str, Any]) -> tuple[Data, dict[str, Any]]:
    """The data's files, and the options by their keys, those of the table [priors] among them."""
    options = dict(content)
    data, priors = options.pop("data", ""), options.pop("priors", {})
    files = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(name, str) for name in files) or not isinstance(priors, Mapping):
        raise InputError(
            'In an analysis file, data is a file name such as "trials.csv", or a list of them, and [priors] is a table.'
        )
    if re.search(r"[\x00-\x1f]", "".join(files)):  # as in "C:\trials\new.csv", which is valid TOML
        raise InputError(f"the name of the data file holds a control character. {_BACKSLASHES}")
    options |= {Priors.key(name): value for name, value in priors.items()}
    return _data(files), {option_key(key): value for key, value in options.items()}


@dataclass(frozen=True)
class Block:
    """An [[outcome]] or a [[scenario]] of an analysis file: what it changes of the options above it."""

    name: str
    data: Data = ""
    options: Mapping[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        data = {"data": written(without_folders(self.data))} if self.data else {}
        return {"name": self.name, **data, **self.options, **_written_target(self.model)}

    @property
    def model(self) -> Model:
        """With its own options alone."""
        return Analysis().with_options(self.options).model


def _written_target(model: Model) -> dict[str, Any]:
    return {"population": model.population.written()} if isinstance(model.population, Target) else {}


def _block(kind: str, content: Mapping[str, Any]) -> Block:
    options = dict(content)
    name = " ".join(harmless(str(options.pop("name", ""))).split())
    if not name:
        raise InputError(f'give each [[{kind}]] a name, in a line such as name = "Response".')
    try:
        block = Block(name, *_flattened(options))
        Analysis().with_options(block.options)
    except InputError as error:
        raise InputError(f"in the {kind} {name!r}: {error}") from None
    return block


def _take_blocks(kind: str, content: dict[str, Any]) -> tuple[Block, ...]:
    """`outcome` is also an option, which names a column."""
    given = content.get(kind)
    if isinstance(given, Mapping):
        raise InputError(f"write [[{kind}]] with double brackets, above each {kind}.")
    if not (isinstance(given, list) and all(isinstance(item, Mapping) for item in given)):
        return ()
    blocks = tuple(_block(kind, item) for item in content.pop(kind))
    names = Counter(block.name for block in blocks)
    if repeated := [repr(name) for name, count in names.items() if count > 1]:
        raise InputError(f"several {kind}s are named {listed(repeated)}. Give each its own name.")
    return blocks


def _check_scenarios_keep_outcomes_apart(outcomes: Sequence[Block], scenarios: Sequence[Block]) -> None:
    """Or one outcome's numbers would be reported under another's name."""
    if len({str([block.options.get(key) for key in MAIN_COLUMNS]) for block in outcomes}) < 2:
        return
    for block in scenarios:
        if named := [key for key in (*MAIN_COLUMNS, *SPREAD_COLUMNS) if key in block.options]:
            raise InputError(
                f"the scenario {block.name!r} sets {listed(named)}, so every outcome would read the same column. "
                "Make it an [[outcome]] instead."
            )


def _column_of(condition: str) -> str:
    return COMPARISON.split(condition)[0].strip().casefold()


def _added_up(above: ReadOptions, own: ReadOptions) -> dict[str, Any]:
    """A block's selections add to those above it. Its conditions replace only those on the same column."""
    columns, renamed = set(map(_column_of, own.where)), dict(own.merge)
    totals = {
        "where": (*(item for item in above.where if _column_of(item) not in columns), *own.where),
        "exclude": (*above.exclude, *own.exclude),
        "exclude_treatments": (*above.exclude_treatments, *own.exclude_treatments),
        "merge": {old: renamed.get(new, new) for old, new in above.merge} | renamed,
    }
    return {name: total for name, total in totals.items() if getattr(own, name)}


@dataclass(frozen=True)
class Analysis:
    data: Data = ""
    read: ReadOptions = field(default_factory=ReadOptions)
    model: Model = field(default_factory=Model)
    sampling: Sampling = field(default_factory=Sampling)
    outcomes: tuple[Block, ...] = ()
    scenarios: tuple[Block, ...] = ()

    @classmethod
    def of(cls, network: "Network", model: Model, sampling: Sampling) -> "Analysis":
        files = [harmless(origin.name) for origin in network.origins]
        return cls(_data(files) if all(files) else "", network.options, model, sampling)

    def with_options(self, options: Mapping[str, Any]) -> "Analysis":
        """A copy, with options named as in `--vary`: `zero_correction`, `prior_tau`, `reference`, `seed`."""
        changes: dict[type[Options], dict[str, Any]] = {group: {} for group in GROUPS}
        for key, value in options.items():
            group, name = OPTIONS[option_key(key)]
            changes[group][name] = value
        model = replace(self.model, **changes[Model], priors=replace(self.model.priors, **changes[Priors]))
        read, sampling = replace(self.read, **changes[ReadOptions]), replace(self.sampling, **changes[Sampling])
        return replace(self, read=read, model=model, sampling=sampling)

    def with_flags(self, flags: Mapping[str, Any]) -> "Analysis":
        """With options that override the outcomes' too. An outcome keeps its own selections."""
        overridden = set(map(option_key, flags)) - _SELECTIONS
        outcomes = tuple(
            replace(block, options={key: value for key, value in block.options.items() if key not in overridden})
            for block in self.outcomes
        )
        return replace(self.with_options(flags), outcomes=outcomes)

    def under(self, block: Block) -> "Analysis":
        own = Analysis().with_options(block.options)
        changed = self.with_options({**block.options, **_added_up(self.read, own.read)})
        return replace(changed, data=block.data or self.data, outcomes=())

    def of_outcomes(self) -> dict[str, "Analysis"]:
        """Each outcome's by its name, with every scenario."""
        usual = self.with_options({"blank_unreported": True})
        return {
            block.name: usual._for_columns_of(block).under(block).with_options({"outcome_name": block.name})
            for block in self.outcomes
        }

    def _for_columns_of(self, block: Block) -> "Analysis":
        """An outcome with columns of its own inherits none of those of an outcome that is named above it."""
        above = {name: named for name in MAIN_COLUMNS if (named := getattr(self.read, name))}
        own = Analysis().with_options(block.options).read
        has_own = any(getattr(own, name) for name in MAIN_COLUMNS)
        if not (above and has_own) or any(getattr(own, name) == named for name, named in above.items()):
            return self
        return self.with_options({name: getattr(ReadOptions(), name) for name in (*MAIN_COLUMNS, *SPREAD_COLUMNS)})

    @property
    def data_files(self) -> list[str]:
        files = (self.data, *(block.data for block in (*self.outcomes, *self.scenarios)))
        return list(dict.fromkeys(str(name) for data in files for name in each_path(data) if name))

    @property
    def population_files(self) -> list[Origin]:
        models = (self.model, *(block.model for block in (*self.outcomes, *self.scenarios)))
        return [origin for model in models for origin in _population_files(model)]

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
        tables = {
            "priors": priors,
            "outcome": [block.to_dict() for block in self.outcomes],
            "scenario": [block.to_dict() for block in self.scenarios],
        }
        content = {name: written(value) for name, value in chosen.items()} | _written_target(self.model)
        return content | {name: table for name, table in tables.items() if table}

    def to_toml(self) -> str:
        import tomli_w

        return tomli_w.dumps(self.to_dict())

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> "Analysis":
        rest = dict(content)
        outcomes, scenarios = _take_blocks("outcome", rest), _take_blocks("scenario", rest)
        data, options = _flattened(rest)
        _check_scenarios_keep_outcomes_apart(outcomes, scenarios)
        return cls(data, outcomes=outcomes, scenarios=scenarios).with_options(options)


def _population_files(model: Model) -> list[Origin]:
    return model.population.origins if isinstance(model.population, Target) else []


def origins_of(network: "Network", model: Model) -> list[Origin]:
    """The data and any population's file, which no output may replace."""
    return [*network.origins, *_population_files(model)]


def _with_populations_found(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A population's file is read with its option, so its place must be known first."""
    found = dict(content)
    if names_a_file(content.get("population")):
        found["population"] = str(folder / expanded(content["population"]))
    for kind in ("outcome", "scenario"):
        if isinstance(blocks := content.get(kind), list):
            found[kind] = [_with_populations_found(own, folder) if isinstance(own, dict) else own for own in blocks]
    return found


def _parsed(text: str, folder: Path) -> Analysis:
    try:
        analysis = Analysis.from_dict(_with_populations_found(tomllib.loads(text), folder))
    except tomllib.TOMLDecodeError as error:
        if re.search(r'=\s*"[^"\n]*\\', text):
            raise InputError(f"{error}. {_BACKSLASHES}") from None
        raise InputError(str(error)) from None
    if not (analysis.data or (analysis.outcomes and all(block.data for block in analysis.outcomes))):
        raise InputError('name the data file in a line such as data = "trials.csv".')
    return analysis


def read_analysis(source: PathLike) -> Analysis:
    """From a TOML file. The files that it names are found from its own folder, or with `~` from the home folder."""
    path = expanded(source)
    try:
        analysis = _parsed(path.read_text("utf-8-sig"), path.parent)
    except UnicodeDecodeError:
        raise InputError(f"{path}: an analysis file is text in UTF-8, and this is not. Save it as UTF-8.") from None
    except (OSError, InputError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None

    def found(data: Data) -> Data:
        return _data(str(path.parent / expanded(name)) for name in each_path(data) if name)

    outcomes = tuple(replace(block, data=found(block.data)) for block in analysis.outcomes)
    scenarios = tuple(replace(block, data=found(block.data)) for block in analysis.scenarios)
    return replace(analysis, data=found(analysis.data), outcomes=outcomes, scenarios=scenarios)


def analysis_at(source: Paths) -> Analysis:
    """That of an analysis file, or the defaults for data files."""
    paths = each_path(source)
    endings = [expanded(path).suffix.lower() for path in paths]
    if endings == [".toml"]:
        return read_analysis(paths[0])
    if paths[1:] and (
        whole := [str(path) for path, end in zip(paths, endings, strict=True) if end in (".toml", ".nc")]
    ):
        raise InputError(
            f"{whole[0]} is a whole analysis, so it cannot be one of several sources. Give only data files, or list "
            'them in an analysis file: data = ["patients.csv", "arms.csv"].'
        )
    return Analysis(_data(map(str, paths)))
