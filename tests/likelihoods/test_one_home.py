"""Outside their own files, little may ask which likelihood, link or measure it has. Run this file to list what does."""

import ast
from pathlib import Path

import pytest

import polyarm
from polyarm.data.options import LIKELIHOODS
from polyarm.engine.links import LINKS
from polyarm.likelihoods.measures import MEASURES

PACKAGE = Path(polyarm.__file__).parent
HOMES = ("likelihoods", "engine/kernels", "jags")
NAMES = {*LIKELIHOODS, *LINKS, *MEASURES} - {"log", "md"}  # those two have other uses, so they need a subject
SUBJECTS = {"likelihood", "link", "measure", "kernel"}
# Other things are called a link or a measure: how a trial's arms are tied, and how absolute figures are compared.
OTHER_NAMES = {"prior", "design", "none", "link", "difference", "ratio", "nnt"}
MOST = 20


def last_name(node):
    return getattr(node, "attr", None) or getattr(node, "id", None)


def is_kernel(node):
    return isinstance(node, ast.Attribute) and last_name(node.value) in ("Kernel", "Likelihood")


def named_values(node, constants):
    """The texts and kernels in a literal, in a literal's keys, or in a module's constant."""
    if isinstance(node, ast.Name) and node.id in constants:
        return named_values(constants[node.id], {})
    if isinstance(node, ast.Dict):
        return [value for key in node.keys for value in named_values(key, constants)]
    if isinstance(node, ast.Tuple | ast.List | ast.Set):
        return [value for item in node.elts for value in named_values(item, constants)]
    if isinstance(node, ast.Starred):
        return named_values(node.value, constants)
    if isinstance(node, ast.Call) and len(node.args) == 1 and last_name(node.func) in ("int", "frozenset"):
        return named_values(node.args[0], constants)
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return [node.value]
    return [node] if is_kernel(node) else []


def operands(node):
    """What a comparison, a `match`, a subscript or a `.get` sets side by side."""
    if isinstance(node, ast.Compare):
        return [node.left, *node.comparators]
    if isinstance(node, ast.Match):
        return [node.subject, *(part.value for part in ast.walk(node) if isinstance(part, ast.MatchValue))]
    if isinstance(node, ast.Subscript):
        return [node.value, node.slice]
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "get" and node.args:
        return [node.func.value, node.args[0]]
    return []


def is_test(node, constants):
    sides = operands(node)
    is_lookup = isinstance(node, ast.Subscript | ast.Call)
    values = [value for side in (sides[:1] if is_lookup else sides) for value in named_values(side, constants)]
    if any(is_kernel(value) or value in NAMES for value in values):
        return True
    return any(last_name(side) in SUBJECTS for side in sides) and any(value not in OTHER_NAMES for value in values)


def lines_with_tests(source):
    tree, constants = ast.parse(source), {}
    for statement in tree.body:
        if isinstance(statement, ast.Assign):
            constants[last_name(statement.targets[0])] = statement.value
        elif isinstance(statement, ast.AnnAssign):
            constants[last_name(statement.target)] = statement.value
    return sorted(node.lineno for node in ast.walk(tree) if is_test(node, constants))


def places():
    found = []
    for path in sorted(PACKAGE.rglob("*.py")):
        if not any(path.is_relative_to(PACKAGE / home) for home in HOMES):
            source = path.read_text(encoding="utf-8")
            lines = source.splitlines()
            found += [f"{path.relative_to(PACKAGE)}:{n}: {lines[n - 1].strip()}" for n in lines_with_tests(source)]
    return found


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ("network.likelihood == 'poisson'", 1),
        ("kind not in ('or', 'rr') or scale.link != 'log'", 2),
        ("group.kernel == Kernel.POISSON", 1),
        ("likelihood == 'gamma'", 1),
        ("COUNTED = ('or', 'rr')\nmeasure in COUNTED", 1),
        ("FAST = int(Kernel.POISSON)\ncode == FAST", 1),
        ("WORDS = {'poisson': 'rate'}\nWORDS.get(name, 'risk') + WORDS[name]", 2),
        ("{'logit': 1.0}[scale.link]", 1),
        ("match name:\n    case 'normal': pass", 1),
        ("row.measure == 'nnt' or one.likelihood == other.likelihood or measure is None", 0),
        ("scale.is_ratio and record['link'] and MEASURES[measure]", 0),
    ],
)
def test_the_counter_finds_each_kind_of_test(source, count):
    assert len(lines_with_tests(source)) == count


def test_few_tests_of_likelihood_link_or_measure_remain():
    found = places()
    assert len(found) <= MOST, "\n".join(found)


if __name__ == "__main__":
    remaining = places()
    print(*remaining, f"{len(remaining)} in all; the limit is {MOST}.", sep="\n")
