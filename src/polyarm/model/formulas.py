"""Formulas that compute but cannot run code: names, arithmetic and a few functions."""

import ast
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from polyarm.errors import ModelError

if TYPE_CHECKING:
    import pandas as pd

FUNCTIONS = ("log", "log2", "log10", "exp", "sqrt", "abs", "I", "C")
_ARITHMETIC = (
    ast.Expression,
    ast.Load,
    ast.UnaryOp,
    ast.USub,
    ast.UAdd,
    ast.BinOp,
    ast.Add,
    ast.Sub,
    ast.Mult,
    ast.Div,
)
_COMPARISONS = (ast.Compare, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq, ast.Pow)
_LONGEST, _HIGHEST_POWER = 1000, 10


def _harmless(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return (
            isinstance(node.func, ast.Name) and node.func.id in FUNCTIONS and len(node.args) == 1 and not node.keywords
        )
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):  # no towers of whole numbers, which never finish
        exponent = node.right.operand if isinstance(node.right, ast.UnaryOp) else node.right
        small = isinstance(exponent, ast.Constant) and _harmless(exponent) and abs(exponent.value) <= _HIGHEST_POWER  # type: ignore[arg-type]
        return small and not any(isinstance(inner, ast.Pow) for inner in ast.walk(node.left))
    if isinstance(node, ast.Constant):
        return isinstance(node.value, int | float)
    return isinstance(node, (ast.Name, *_ARITHMETIC, *_COMPARISONS))


def _variables(factor: Any) -> list[str]:
    """The columns that one factor reads, once it is known to be harmless."""
    if factor.eval_method.value != "python":
        return [factor.expr] if factor.eval_method.value == "lookup" else []
    quoted = re.findall("`([^`]*)`", factor.expr)
    nodes = list(ast.walk(ast.parse(re.sub("`[^`]*`", "_", factor.expr), mode="eval")))
    if not all(map(_harmless, nodes)):
        raise ModelError(f"A formula may use columns, arithmetic and {', '.join(FUNCTIONS)}; not {factor.expr!r}.")
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    return quoted + [node.id for node in nodes if isinstance(node, ast.Name) and node not in called and node.id != "_"]


class Covariates:
    """The right side of a formula. A text column is categorical, and its first category is the base level."""

    def __init__(self, text: str) -> None:
        from formulaic import SimpleFormula
        from formulaic.errors import FormulaicError
        from formulaic.formula import Formula

        if len(text) > _LONGEST or re.search(r"(\*\*|\^)\s*\d\d", text):
            raise ModelError("The formula is too long, or has too high a power.")
        try:
            formula = Formula(text.strip().removeprefix("~"))
            if not isinstance(formula, SimpleFormula):
                raise ModelError(f"Write only the covariates, as in '~ age + sex', not {text!r}.")
            self.terms = {str(term): [name for f in term.factors for name in _variables(f)] for term in formula}
        except (FormulaicError, SyntaxError) as error:
            raise ModelError(f"Cannot read the formula {text!r}: {str(error).splitlines()[0]}") from None
        self.terms.pop("1", None)
        self.text, self._terms = text, {str(term): term for term in formula}
        self._specification: Any = None

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for variables in self.terms.values() for name in variables))

    def drop(self, term: str) -> None:
        del self.terms[term]

    def matrix(self, frame: "pd.DataFrame") -> "pd.DataFrame":
        """A column for each slope, with no intercept. Later calls code categories as the first did."""
        from formulaic import ModelSpec
        from formulaic.errors import FormulaicError

        specification = self._specification or ModelSpec(
            formula=["1", *(self._terms[term] for term in self.terms)], na_action="ignore"
        )
        try:
            with np.errstate(all="ignore"):
                matrix = specification.get_model_matrix(frame, context={"sqrt": np.sqrt, "abs": np.abs})
        except FormulaicError as error:
            raise ModelError(f"Cannot compute the formula {self.text!r}: {str(error).splitlines()[0]}") from None
        self._specification = matrix.model_spec
        columns: pd.DataFrame = matrix.iloc[:, 1:].astype(float)
        return columns
