from decimal import Decimal

import pytest

from webhook.kube.quantity import parse_quantity


@pytest.mark.parametrize(
    ("text", "amount"),
    [("500m", "0.5"), ("2Gi", 2**31), ("1G", 10**9), ("1e3", 1000), ("1E", 10**18), (".5", "0.5")],
)
def test_a_quantity_is_read_in_base_units(text, amount):
    assert parse_quantity(text) == Decimal(amount)


@pytest.mark.parametrize("text", ["", "2GB", "1K", "1 Gi", "NaN", "1e999999"])
def test_what_kubernetes_would_not_read_is_refused(text):
    with pytest.raises(ValueError, match="is not a quantity"):
        parse_quantity(text)
