"""Numbers as people read them."""

import math

import pytest

from polyarm.rendering.numbers import estimate_figures, interval


@pytest.mark.parametrize(
    ("estimate", "form", "text"),
    [
        ((1.0, 0.003, 2.0), "difference", "1.00 (0.003 to 2.00)"),
        ((-1.0, -2.0, -0.0004), "difference", "-1.00 (-2.00 to -0.0004)"),
        ((1.0, 1e-9, 2.0), "difference", "1.00 (>0 to 2.00)"),
        ((1.0, -0.003, 2.0), "difference", "1.00 (0.00 to 2.00)"),
        (map(math.log, (1.5, 1.002, 2.2)), "ratio", "1.50 (1.002 to 2.20)"),
        (map(math.log, (0.7, 0.5, 0.9997)), "ratio", "0.700 (0.500 to 0.9997)"),
        (map(math.log, (0.7, 0.5, 1 - 1e-9)), "ratio", "0.700 (0.500 to <1)"),
        (map(math.log, (1.5, 0.9999, 2.2)), "ratio", "1.50 (1.000 to 2.20)"),
    ],
)
def test_an_interval_that_excludes_no_effect_is_never_rounded_to_touch_it(estimate, form, text):
    assert interval(*estimate, form) == text


def test_nor_is_one_in_a_column_of_fixed_decimals():
    assert estimate_figures(*map(math.log, (0.7, 0.5, 0.998)), "ratio", 2) == ["0.70", "0.50", "0.998"]
