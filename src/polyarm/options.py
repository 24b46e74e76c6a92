"""Declare an option once, for Python, the analysis file and the command line.

An option is a field of a frozen dataclass that derives from `Options`. Its converter takes the Python value, the
TOML value or the text of a flag, and returns the one stored form. Nothing here imports a heavy library.
"""

import difflib
import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields, is_dataclass
from typing import Any, TypeAlias, TypeVar

from polyarm.errors import InputError

Converter: TypeAlias = Callable[[Any], Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def option(default: Any, convert: Converter, description: str, *, metavar: str = "") -> Any:
    """A dataclass field that is also a flag and a key of the analysis file."""
    shown = metavar or "|".join(getattr(convert, "choices", ()))
    return field(default=default, metadata={"convert": convert, "help": description, "metavar": shown})


class Repeated(list[str]):
    """The texts of a list flag that was given several times, which add up."""


@dataclass(frozen=True)
class Options:
    """Converts and checks every option on construction."""

    def __post_init__(self) -> None:
        for declared in declared_options(type(self)):
            value = getattr(self, declared.name)
            if value is None and declared.default is None:
                continue
            convert = declared.metadata["convert"]
            try:
                if isinstance(value, Repeated):
                    value = [item for part in value for item in convert(part)]
                object.__setattr__(self, declared.name, convert(value))
            except (TypeError, ValueError) as error:
                raise InputError(f"{self.flag(declared.name)}: {error}") from None

    @classmethod
    def key(cls, name: str) -> str:
        """The option's name among all options, as in `--vary` and `pa.sweep`."""
        return name

    @classmethod
    def flag(cls, name: str) -> str:
        """The option's spelling on the command line."""
        return "--" + cls.key(name).replace("_", "-")

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        values = ((declared, getattr(self, declared.name)) for declared in declared_options(type(self)))
        return {declared.name: value for declared, value in values if value != declared.default}


def declared_options(group: type[Options]) -> list[Field[Any]]:
    return [declared for declared in fields(group) if "convert" in declared.metadata]


def written(value: Any) -> Any:
    """A stored value as TOML or JSON holds it, and as its converter reads it back."""
    if isinstance(value, tuple) and value and is_dataclass(value[0]):
        return [{key: item for key, item in vars(block).items() if item is not None} for block in value]
    if isinstance(value, tuple):
        return dict(value) if value and isinstance(value[0], tuple) else list(value)
    return value if isinstance(value, str | int | float) else str(value)


def homes_of(*groups: type[Options]) -> dict[str, tuple[type[Options], str]]:
    """For each option's key, its group and its name there."""
    return {group.key(item.name): (group, item.name) for group in groups for item in declared_options(group)}


def as_keywords(*groups: Options) -> dict[str, Any]:
    """The reverse of `share_out`, for the options that differ from their defaults."""
    return {group.key(name): written(value) for group in groups for name, value in group.changed().items()}


def share_out(keywords: Mapping[str, Any], *groups: type[Options]) -> list[Any]:
    """One value of each group, from keywords that are named like the flags."""
    homes = homes_of(*groups)
    chosen: dict[type[Options], dict[str, Any]] = {group: {} for group in groups}
    for key, value in keywords.items():
        if key not in homes:
            close = difflib.get_close_matches(key, homes, 1)
            offer = f"Did you mean {close[0]}?" if close else f"The options are {', '.join(homes)}."
            raise InputError(f"There is no option {key!r}. {offer}")
        chosen[homes[key][0]][homes[key][1]] = value
    return [group(**chosen[group]) for group in groups]


def split_outside_parentheses(value: str) -> list[str]:
    """Split on commas, except those inside parentheses, brackets or double quotes."""
    parts, depth, quoted = [""], 0, False
    for character in value:
        quoted ^= character == '"'
        depth += 0 if quoted else (character in "([") - (character in ")]")
        if character == "," and depth <= 0 and not quoted:
            parts.append("")
        else:
            parts[-1] += character
    return [re.sub(r'^"([^"]*)"$', r"\1", part.strip()) for part in parts if part.strip()]


def joined(items: Iterable[str]) -> str:
    """The text that `split_outside_parentheses` takes apart into `items`."""
    return ",".join(item if split_outside_parentheses(f"{item},.") == [item, "."] else f'"{item}"' for item in items)


def text(value: Any) -> str:
    """A name or other text; a whole number may stand for a name such as `1`."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bool) or not (isinstance(value, str) or hasattr(value, "__index__")):
        raise ValueError(f"expected text, got {value!r}.")
    return str(value).strip()


def names(value: Any) -> tuple[str, ...]:
    """A list of names, one name, or one text with commas between them."""
    if isinstance(value, str):
        return tuple(map(text, split_outside_parentheses(value)))
    return tuple(map(text, value)) if isinstance(value, Iterable) else (text(value),)


def columns(value: Any) -> str:
    """A column's name, or several as one text with commas between them."""
    return joined(map(text, value)) if isinstance(value, list | tuple) else text(value)


COMPARISON = re.compile("!=|<=|>=|=|<|>")


def conditions(value: Any) -> tuple[str, ...]:
    """Conditions such as `year>=2010`: in a list, in one text with commas between them, or as columns and values."""
    if isinstance(value, str):
        parts = split_outside_parentheses(value)
        one_with_commas = len(parts) > 1 and not any(map(COMPARISON.search, parts[1:]))
        value = [value] if one_with_commas else parts
    found = []
    for item in value.items() if isinstance(value, Mapping) else value:
        if isinstance(item, str):
            found.append(item.strip())
        else:
            column, wanted = item
            found.append(f"{column}={'|'.join(map(str, wanted)) if isinstance(wanted, list | tuple) else wanted}")
        if not COMPARISON.search(found[-1]):
            raise ValueError(
                f"expected a column, then =, !=, <, <=, > or >=, then a value; got {item!r}. Write alternatives as "
                "rob=low|some, and put double quotes around a condition that holds a comma."
            )
    return tuple(found)


def pair(value: Any) -> tuple[str, ...]:
    """Two different names, or none."""
    if len(names(value)) not in (0, 2) or len(set(names(value))) == 1:
        raise ValueError(f"expected two different treatments, got {value!r}.")
    return names(value)


def assignments(convert: Converter) -> Converter:
    """A mapping, or text such as `a=1,b=2`, stored as pairs."""

    def pairs(value: Any) -> tuple[tuple[str, Any], ...]:
        items: Iterable[Any] = value.items() if isinstance(value, Mapping) else value
        if isinstance(value, str):
            items = [part.split("=", 1) for part in split_outside_parentheses(value)]
        if any(len(item) != 2 for item in items):
            raise ValueError(f"expected NAME=VALUE, got {value!r}.")
        return tuple((text(key), convert(item)) for key, item in items)

    return pairs


def switch(value: Any) -> bool:
    """True or false; on the command line, a flag without a value."""
    if str(value).lower() not in ("true", "false"):
        raise ValueError(f"expected true or false, got {value!r}.")
    return str(value).lower() == "true"


@dataclass(frozen=True)
class OneOf:
    """One of a few words."""

    choices: tuple[str, ...]

    def __call__(self, value: Any) -> str:
        word = str(value).strip().lower()
        if word not in self.choices:
            raise ValueError(f"expected {' or '.join(self.choices)}, got {value!r}.")
        return word


def one_of(*choices: str) -> OneOf:
    return OneOf(choices)


def number(least: float = -math.inf, most: float = math.inf, *, ends: bool = True) -> Converter:
    """A finite number in a range, which includes its `ends` or not."""

    def checked(value: Any) -> float:
        try:
            result = float(value)
        except (TypeError, ValueError):
            raise ValueError(f"expected a number, got {value!r}.") from None
        if not (math.isfinite(result) and (least <= result <= most if ends else least < result < most)):
            words = ("at least", "at most") if ends else ("above", "below")
            limits = [
                f"{word} {end:,.10g}" for word, end in zip(words, (least, most), strict=True) if math.isfinite(end)
            ]
            raise ValueError(f"expected a finite number {' and '.join(limits)}".rstrip() + f", got {value!r}.")
        return result

    return checked


def whole(least: int, most: float = math.inf) -> Converter:
    """A whole number in a range."""

    def checked(value: Any) -> int:
        if not number(least, most)(value).is_integer():
            raise ValueError(f"expected a whole number, got {value!r}.")
        return int(value) if str(value).isdigit() else int(float(value))

    return checked


def keywords_of(*groups: type[Options]) -> Callable[[Function], Function]:
    """Show a function's `**options` as the typed keywords that they are, in its signature and its docstring."""

    def document(function: Function) -> Function:
        signature = inspect.signature(function)
        parameters = [item for item in signature.parameters.values() if item.kind != item.VAR_KEYWORD]
        lines = [inspect.cleandoc(function.__doc__ or ""), "", "Other Parameters", "----------------"]
        for group in groups:
            for declared in declared_options(group):
                name = group.key(declared.name)
                if name not in signature.parameters:
                    kind = inspect.Parameter.KEYWORD_ONLY
                    parameters.append(inspect.Parameter(name, kind, default=declared.default, annotation=declared.type))
                    lines += [name, f"    {declared.metadata['help']}"]
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        function.__doc__ = "\n".join(lines)
        return function

    return document
