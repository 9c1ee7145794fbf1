"""A --date-format that is given is obeyed."""

import pytest


def test_a_time_may_follow_the_format_that_is_given(cli):
    rows = "day,y\n01/02/2020 10:00,1\n02/02/2020 10:00,2\n04/02/2020 10:00,4\n"
    fit = cli("fit", "--date-format", "%d/%m/%Y", "--json", stdin=rows).json
    assert fit["coefficients"][1]["estimate"] == pytest.approx(1)
