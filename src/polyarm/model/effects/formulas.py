"""Formulas that compute but cannot run code: names, arithmetic and a few functions."""

import ast
import re
from collections.abc import Iterator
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


def _python_nodes(factor: Any) -> list[ast.AST]:
    return list(ast.walk(ast.parse(re.sub("`[^`]*`", "_", factor.expr), mode="eval")))


def _variables(factor: Any) -> list[str]:
    """The columns that one factor reads, once it is known to be harmless."""
    if factor.eval_method.value != "python":
        return [factor.expr] if factor.eval_method.value == "lookup" else []
    quoted = re.findall("`([^`]*)`", factor.expr)
    nodes = _python_nodes(factor)
    if any(isinstance(node, ast.BitXor) for node in nodes):
        raise ModelError(f"Write a power with **, as in {factor.expr.replace(' ^ ', '**')}.")
    if not all(map(_harmless, nodes)):
        raise ModelError(f"A formula may use columns, arithmetic and {', '.join(FUNCTIONS)}; not {factor.expr!r}.")
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    return quoted + [node.id for node in nodes if isinstance(node, ast.Name) and node not in called and node.id != "_"]


def _written(terms: list[Any]) -> str:
    """Terms as they can be typed inside `I()`."""
    parts = ["*".join(f"`{f.expr}`" if _needs_quotes(f) else f.expr for f in term.factors) for term in terms]
    return parts[0] if len(parts) == 1 else f"({' + '.join(parts)})"


def _needs_quotes(factor: Any) -> bool:
    return factor.eval_method.value == "lookup" and not factor.expr.isidentifier()


def _misread_operators(node: Any) -> Iterator[str]:
    """Operators that look like arithmetic but act on sets of terms, from formulaic's syntax tree."""
    for argument in getattr(node, "args", ()):
        yield from _misread_operators(argument)
    sides = [list(argument.to_terms()) for argument in getattr(node, "args", ())]
    if not sides or not sides[-1]:
        return
    symbol = node.operator.symbol
    left = sides[0] if len(sides) == 2 else []
    right = sides[-1]
    first = _written(left[-1:]) if left else ""
    second = _written(right)
    if symbol in ("^", "**") and len(left) == 1:
        yield f"In a formula, {first}{symbol}{second} is just {first}. For the power, write I({first}**{second})."
    elif symbol == "-" and second != "1" and not set(right) <= set(left):
        yield f"In a formula, '- {second}' only removes a term. To subtract, write I({first} - {second})."
    elif symbol == "/":
        yield (
            f"In a formula, {first}/{second} does not divide. Write I({first} / {second}) for the ratio, or "
            f"{first} + {first}:{second} for nested terms."
        )
    elif symbol in ("*", ":"):
        before = {factor for term in left for factor in term.factors}
        if twice := [term for term in right if set(term.factors) <= before]:
            name = _written(twice[:1])
            yield f"In a formula, {name}{symbol}{name} is just {name}. For the square, write I({name}**2)."


def _adds_conditions(factor: Any) -> bool:
    """NumPy takes the sum of two conditions as either of them."""
    return factor.eval_method.value == "python" and any(
        isinstance(node, ast.BinOp)
        and isinstance(node.op, ast.Add)
        and isinstance(node.left, ast.Compare)
        and isinstance(node.right, ast.Compare)
        for node in _python_nodes(factor)
    )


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
        self.has_intercept = self.terms.pop("1", None) is not None
        self.text, self._terms = text, {str(term): term for term in formula}
        self._specification: Any = None

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for variables in self.terms.values() for name in variables))

    @property
    def column_names(self) -> list[str]:
        """Of its `matrix`, once that has been made."""
        return list(self._specification.column_names[1:]) if self._specification else []

    def misreadings(self) -> list[str]:
        """Where the formula does not mean what it seems to, and what to write."""
        from formulaic.parser import DefaultFormulaParser

        tree = DefaultFormulaParser(include_intercept=False).get_ast(self.text.strip().removeprefix("~"))
        found = list(_misread_operators(tree))
        for term in self._terms.values():
            if any(map(_adds_conditions, term.factors)):
                found.append(f"{term} would be 1 where both conditions hold. To count them, write 1*(...) for each.")
        return list(dict.fromkeys(found))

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
