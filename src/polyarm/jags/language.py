"""The pieces of a JAGS program: numbers, comments, priors, links, and data in R's dump format."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from polyarm.engine.families import Density, Family, Inverse
from polyarm.engine.links import LINKS
from polyarm.errors import ModelError
from polyarm.rendering.characters import harmless

INVERSES = {"logit": "ilogit", "probit": "phi", "cloglog": "icloglog", "log": "exp"}


def literal(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def comment(text: str) -> str:
    """On one line, so that no label can end the comment and become code."""
    return "# " + " ".join(harmless(text).split())


def loop(index: str, span: str, *lines: str) -> list[str]:
    return [f"for ({index} in {span}) {{", *indented(lines), "}"]


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" if line else "" for line in lines]


def weighted_sum(weights: Any, node: str) -> str:
    """`node` has {} where the index goes."""
    terms = [
        f"{'-' if weights[j] < 0 else '+'} {'' if abs(weights[j]) == 1 else literal(abs(weights[j])) + ' * '}"
        + node.format(j + 1)
        for j in np.flatnonzero(weights)
    ]
    return " ".join(terms).removeprefix("+ ") or "0"


def _distribution(prior: Density, lower: float, upper: float) -> str:
    """JAGS takes a precision, which is written as a power of the SD so that the SD can be read."""
    if prior.family == Family.FLAT:
        if not math.isfinite(upper - lower):
            raise ModelError(
                "JAGS has no flat prior. Refit with a proper one, such as normal(0, 100), and export that."
            )
        return f"dunif({literal(lower)}, {literal(upper)})"
    if prior.family == Family.GAMMA:
        text, lower = f"dgamma({literal(prior.shape)}, {literal(1 / prior.scale)})", lower or -math.inf
    else:
        name = {Family.NORMAL: "dnorm", Family.STUDENT: "dt", Family.LOG_NORMAL: "dlnorm"}[prior.family]
        df = f", {literal(prior.shape)}" if name == "dt" else ""
        text = f"{name}({literal(prior.location)}, pow({literal(prior.scale)}, -2){df})"
        lower = -math.inf if name == "dlnorm" and not lower else lower
    ends = [literal(end) if math.isfinite(end) else "" for end in (lower, upper)]
    return text + (f" T({ends[0]}, {ends[1]})" if any(ends) else "")


def _link_of(prior: Density) -> str:
    return "log" if prior.inverse == Inverse.EXP else prior.inverse.name.lower()


def prior_lines(name: str, index: str, prior: Density) -> list[str]:
    """A prior that is stated for a function of the node goes on a node of its own, which `sampled` names."""
    if prior.family == Family.LOG_STUDENT:
        if prior.inverse != Inverse.IDENTITY:
            raise ModelError("The JAGS program cannot put a log Student t prior on a risk.")
        logged = Density(Family.STUDENT, prior.location, prior.scale, prior.shape)
        return [*prior_lines(f"log.{name}", index, logged), f"{name}{index} <- exp(log.{name}{index})"]
    if prior.inverse == Inverse.IDENTITY:
        return [f"{name}{index} ~ {_distribution(prior, prior.lower, prior.upper)}"]
    lower, upper = LINKS[_link_of(prior)].inverse(np.array([prior.lower, prior.upper]))
    return [
        f"risk.{name}{index} ~ {_distribution(prior, lower, upper)}",
        f"{name}{index} <- {_link_of(prior)}(risk.{name}{index})",
    ]


def sampled(name: str, prior: Density, values: Any) -> tuple[str, Any]:
    """The node that `prior_lines` samples, and its values when `name` has these."""
    if prior.family == Family.LOG_STUDENT:
        return f"log.{name}", np.log(values)
    if prior.inverse == Inverse.IDENTITY:
        return name, values
    return f"risk.{name}", LINKS[_link_of(prior)].inverse(values)


def dump(values: Mapping[str, Any]) -> str:
    """As R's `dump` writes them, which both R and JAGS read. NaN is missing."""
    lines = []
    for name, value in values.items():
        if isinstance(value, str):
            lines.append(f'"{name}" <- "{value}"')
            continue
        array = np.asarray(value, float)
        text = ", ".join("NA" if math.isnan(number) else literal(number) for number in array.ravel("F").tolist())
        text = f"c({text})" if array.ndim else text
        shape = ", ".join(map(str, array.shape))
        lines.append(f'"{name}" <- ' + (f"structure({text}, .Dim = c({shape}))" if array.ndim > 1 else text))
    return "\n".join(lines) + "\n"
