"""`outcome ~ arm + covariates`: which column is which, and the covariates as numbers."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from polyarm.arrays import Floats
from polyarm.errors import DataError, ModelError
from polyarm.findings import listed
from polyarm.model.effects.formulas import Covariates
from polyarm.reading.problems import Log
from polyarm.reading.vocabulary import FALLBACK_ROLES, ROLES, key

MOST_SLOPES = 200
_CATEGORICAL = r"\b(?:C|factor)\(\s*({})\s*\)"
_NAME = r"`[^`]*`|[\w.]+"


def _bare(name: str) -> str:
    return name.strip().strip("`")


def _refuse_misreadings(formula: Covariates) -> None:
    if found := formula.misreadings():
        raise ModelError("\n".join(found))


@dataclass(frozen=True)
class TrialFormula:
    """`trials` is the column named as in brms's `events | trials(n)`."""

    text: str
    left: str
    right: str
    trials: str | None

    @classmethod
    def parse(cls, text: str) -> "TrialFormula":
        sides = text.split("~") if isinstance(text, str) else []
        if len(sides) != 2 or not all(side.strip() for side in sides):
            raise ModelError(f"The formula should have the form 'outcome ~ arm + covariates', not {text!r:.200}.")
        if "offset(" in sides[1] or "cbind(" in sides[0]:
            raise ModelError(
                "Write 'events ~ arm', and name the time at risk with --exposure or the patients with --n."
            )
        if "|" in sides[1] or re.search(r"(^|[\s+])\.($|[\s+-])", sides[1]):
            raise ModelError("Name each covariate, as in 'outcome ~ arm + site'. There is no '.', and no random term.")
        counted = re.fullmatch(r"(.*)\|\s*trials\((.*)\)\s*", sides[0])
        left, trials = (counted[1], _bare(counted[2])) if counted else (sides[0], None)
        return cls(" ".join(text.split()), left.strip(), re.sub(r"\bfactor\(", "C(", sides[1]), trials)

    @property
    def names(self) -> list[str]:
        """What may be columns, to help find a file's header."""
        return [_bare(name) for name in re.findall(_NAME, f"{self.left} {self.right}")]

    def outcome(self, table: pd.DataFrame) -> "pd.Series[float] | pd.Series[str]":
        """A column, or an expression such as `log(y)` or `I(after - before)`."""
        if _bare(self.left) in table or "(" not in self.left:
            return column(table, _bare(self.left), "The formula's outcome")
        expression = Covariates(f"I({self.left})")  # all of it is arithmetic
        _refuse_misreadings(expression)
        inputs = pd.DataFrame({name: numbers(table, name, "The formula's outcome") for name in expression.variables})
        values = expression.matrix(inputs)
        if values.shape[1] != 1:
            raise ModelError(f"The formula should have one outcome, and {self.left!r} gives {values.shape[1]}.")
        known = inputs.notna().all(axis=1)
        refuse_rows(known & ~np.isfinite(values.iloc[:, 0]), f"{self.left} is not a finite number")
        return values.iloc[:, 0].where(known).rename(self.left)

    def arm_column(self, named: str | None, log: Log) -> str:
        terms = Covariates(self.right).terms
        mains = [names[0] for term, names in terms.items() if names and _bare(term) in (names[0], f"C({names[0]})")]
        if named is not None and named not in mains:
            raise ModelError(f"--treatment {named} should be a term of the formula, as in 'outcome ~ {named}'.")
        if not mains:
            raise ModelError(
                f"The formula should name the column of arms, as in 'outcome ~ arm', unlike {self.text!r}."
            )
        for roles in (ROLES, FALLBACK_ROLES):
            likely = [name for name in mains if roles.get(key(name)) in ("arm", "treatment") and len(name) > 1]
            if named is None and len(likely) > 1:
                raise ModelError(f"{listed(likely)} could each be the arms. Say which with --treatment.")
            named = named or next(iter(likely), None)
        if named is None and len(mains) > 1:
            log.note(
                "data.arms_from_formula",
                f"The arms are taken from '{mains[0]}', the formula's first term; --treatment names another.",
            )
        return named or mains[0]

    def covariates(self, arm: str) -> Covariates:
        """The right side, in which the arm may stand alone or in interactions."""
        name = re.escape(arm)
        found = Covariates(re.sub(_CATEGORICAL.format(f"{name}|`{name}`"), r"\1", self.right))
        _refuse_misreadings(found)
        for term, variables in found.terms.items():
            if arm in variables and arm not in map(_bare, [term, *term.split(":")]):
                raise ModelError(f"'{arm}' names the arms, so it cannot also be a number in {term}.")
        return found


def column(table: pd.DataFrame, name: str, role: str) -> "pd.Series[float] | pd.Series[str]":
    if name not in table:
        headers = listed([str(header)[:60] for header in table.columns], 40)
        raise DataError(f"{role}: there is no column '{name}'. The columns are {headers}.")
    return table[name]


def is_text(values: "pd.Series[float] | pd.Series[str]") -> bool:
    return values.dtype != float


def is_missing(values: "pd.Series[float] | pd.Series[str]") -> "pd.Series[bool]":
    return values == "" if is_text(values) else values.isna()


def refuse_rows(faulty: "pd.Series[bool]", what: str, advice: str = "") -> None:
    if faulty.any():
        rows = [str(row) for row in faulty.index[faulty][:10]]
        more = f" ({int(faulty.sum()):,} rows in all)" if faulty.sum() > len(rows) else ""
        raise DataError(f"Row{'s' * (len(rows) > 1)} {listed(rows, 10)}{more}: {what}. {advice}".strip())


def numbers(table: pd.DataFrame, name: str, role: str) -> "pd.Series[float]":
    values = column(table, name, role)
    if is_text(values):
        words = pd.to_numeric(values, errors="coerce").isna() & (values != "")
        refuse_rows(words, f"'{name}' should be a number, unlike {listed(list(map(repr, values[words].unique())), 3)}")
    return pd.to_numeric(values, errors="coerce").astype(float)


def _check_levels(covariates: Covariates, frame: pd.DataFrame) -> None:
    """Before the matrix is made, since a column of identifiers would fill the memory."""
    for term, names in covariates.terms.items():
        categorical = [name for name in names if is_text(frame[name]) or re.search(r"\bC\(", term)]
        for name in categorical:
            levels = pd.Series(frame[name].unique())
            numeric = pd.to_numeric(levels, errors="coerce").notna()
            if len(levels) > 5 and 0.7 < numeric.mean() < 1:
                numbers(frame, name, "The formula")
            if len(levels) == 1:
                raise ModelError(f"'{name}' is the same for every patient. Leave it out of the formula.")
        if np.prod([float(frame[name].nunique()) for name in categorical]) > MOST_SLOPES + 1:
            raise ModelError(f"{term} has too many levels: a trial may have {MOST_SLOPES} slopes.")


def covariate_matrix(
    covariates: Covariates, frame: pd.DataFrame, arm: str
) -> tuple[Floats, tuple[str, ...], tuple[bool, ...]]:
    """The columns, their names, and which of them interact with the arm."""
    if len(covariates.terms) == 1:
        return np.zeros((len(frame), 0)), (), ()
    _check_levels(covariates, frame.assign(**{arm: 1.0}))
    matrix = covariates.matrix(frame.assign(**{arm: 1.0}))
    found: dict[str, tuple[str, bool]] = {}
    for header in map(str, matrix.columns):
        factors = header.split(":")
        name = ":".join(factor for factor in factors if _bare(factor) != arm)
        if _bare(header) != arm and (name not in found or name != header):
            refuse_rows(~np.isfinite(matrix[header]), f"{name} is not a finite number")
            found[name] = header, name != header
    headers, by_arm = zip(*found.values(), strict=True)
    return matrix[list(headers)].to_numpy(), tuple(name.replace("[T.", "[") for name in found), by_arm
