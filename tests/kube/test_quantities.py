from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plimsoll_kube.objects.quantities import (
    MAX_QUANTITY,
    QuantityError,
    amount,
    format_quantity,
    parse_quantity,
)
from tests.kube.strategies import NOT_QUANTITIES, QUANTITIES


@pytest.mark.parametrize(
    ("text", "value"),
    [("1000m", 1), ("1.5Gi", 1536 * 2**20), ("1E", 10**18), ("1E3", 1000), ("0.1n", "1e-9"), (0.25, "0.25")],
)
def test_a_quantity_has_its_exact_value(text, value):
    assert parse_quantity(text) == Decimal(value)


@pytest.mark.parametrize("text", [*NOT_QUANTITIES, "", "Gi", True, float("nan")])
def test_what_is_not_a_quantity_is_refused_with_examples(text):
    with pytest.raises(QuantityError, match="write it like"):
        parse_quantity(text)


@pytest.mark.parametrize("text", ["8Ei", "1e999999999999", "9" * 5000])
def test_a_vast_quantity_is_refused_from_a_tenant_and_capped_in_a_pod(text):
    with pytest.raises(QuantityError, match="at most"):
        parse_quantity(text)
    assert amount(text) == float(MAX_QUANTITY)


@given(QUANTITIES, st.booleans())
def test_a_formatted_quantity_parses_back(text, binary):
    value = parse_quantity(text)
    assert parse_quantity(format_quantity(value, binary=binary)) == value


@given(QUANTITIES)
def test_the_quick_value_agrees_with_the_exact_one(text):
    assert amount(text) == pytest.approx(float(parse_quantity(text)), abs=1e-9, rel=1e-12)


@given(st.text() | st.floats() | st.integers())
def test_the_quick_value_is_always_finite_and_not_negative(anything):
    assert 0 <= amount(anything) <= float(MAX_QUANTITY)
