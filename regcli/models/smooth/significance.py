"""Reporting each smooth in one line, with its effective degrees of freedom (edf) and a test that it is 0."""

import math
from dataclasses import replace

import numpy as np

from regcli.core.report import Notice
from regcli.core.text import listed, quoted
from regcli.design.design import Design
from regcli.models.estimator import Estimates
from regcli.models.figures import Smooth
from regcli.models.linear.coefficients import Coefficients
from regcli.numerics.arrays import Array

_TESTED_DF_PER_EDF = 1.25
"""A test needs somewhat more degrees of freedom than the fit spends, or it rejects too often."""
_ROUNDED_DOWN_DF = 0.3
"""A test's degrees of freedom are rounded up, but for a fraction as small as this."""


def with_smooths(estimates: Estimates, design: Design, edf: Array, level: float) -> Estimates:
    """Add the table of coefficients, in which each smooth's columns give way to one line about it.

    `edf` has the effective degrees of freedom of the intercept and of each column.
    """
    solution = estimates.solution
    assert isinstance(solution, Coefficients) and estimates.kept is not None
    labels = _smooth_labels(design)
    places = solution.places(design)

    smooths = []
    for label in dict.fromkeys(label for label in labels if label):
        is_in_smooth = np.array([other == label for other in labels])
        # The covariance has all of one output's coefficients, and then all of the next one's.
        positions = [place.output * len(labels) + place.row for place in places if is_in_smooth[place.row]]
        smooths.append(_tested(label, float(edf[is_in_smooth].sum()), solution, positions))

    table = solution.table(design, level, estimates.kept)
    coefficients = [line for place, line in zip(places, table, strict=True) if not labels[place.row]]
    notices = [*estimates.notices, *_dropped_notices(design, estimates.kept)]
    return replace(estimates, smooths=smooths, coefficients=coefficients, notices=notices)


def _smooth_labels(design: Design) -> list[str | None]:
    """For the intercept and each column, name the smooth that it is part of, if any."""
    labels: list[str | None] = [None]
    for term, columns in zip(design.terms, design.term_products, strict=True):
        labels += [term.smooth] * len(columns)
    return labels


def _tested(label: str, edf: float, solution: Coefficients, positions: list[int]) -> Smooth:
    """Make Wald's test along the few directions that the penalty has left free, after Wood (2013).

    Those are the directions of greatest variance. The rest are shrunk to 0, and would only cost power.
    """
    covariance = solution.covariance
    if covariance is None:
        return Smooth(term=label, edf=edf)
    directions, deviations, _ = np.linalg.svd(covariance.root[positions], full_matrices=False)
    wanted_df = math.ceil(_TESTED_DF_PER_EDF * edf - _ROUNDED_DOWN_DF)
    df = max(1, min(wanted_df, int(np.count_nonzero(deviations))))
    contrasts = directions[:, :df].T
    coefficients = solution.values.T.ravel()[positions]
    test = covariance.of(lambda rows: contrasts @ rows[positions]).test(contrasts @ coefficients)
    return Smooth(
        term=label,
        edf=edf,
        df=df,
        df_residual=test.df_residual,
        statistic=test.statistic,
        p_value=test.p_value,
    )


def _dropped_notices(design: Design, is_kept: Array) -> list[Notice]:
    dropped = [quoted(name) for name, kept in zip(design.names[1:], is_kept, strict=True) if not kept]
    if not dropped:
        return []
    return [
        Notice("dependent", f"Dropped {listed(dropped, 4)}, as constant or following from earlier terms.")
    ]
