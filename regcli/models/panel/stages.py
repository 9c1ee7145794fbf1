"""The part that each column plays in two-stage least squares.

The columns of a `Within` are the endogenous terms', the exogenous terms', the excluded instruments' and last
the target. Without instruments, only exogenous columns precede the target, and there is one stage.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from regcli.core.errors import DataError
from regcli.core.report import Notice
from regcli.core.text import listed, quoted
from regcli.design.design import Design
from regcli.models.panel.regression import Regression
from regcli.models.panel.within import Within
from regcli.numerics.solvers.direct import independent


@dataclass(frozen=True, eq=False)
class Stages:
    """Positions among the columns of a `Within`, without the columns that follow from others."""

    within: Within
    endogenous: list[int]
    """These regressors may be correlated with the error, so their first-stage fits stand in for them."""
    exogenous: list[int]
    """These regressors are their own instruments."""
    excluded: list[int]
    """These instruments are not regressors."""

    @staticmethod
    def of(within: Within, design: Design) -> Stages:
        """Sort the columns. `design` is the model's own, which has none for the excluded instruments."""
        endogenous_terms = design.term_products[: design.endogenous or 0]
        endogenous_count = sum(len(products) for products in endogenous_terms)
        regressor_count = len(design.products)

        # The last of some dependent columns is dropped. Where the effects absorb the sum of a term's levels,
        # that should be its reference level.
        candidates = list(range(endogenous_count, regressor_count))
        if design.effects:
            candidates.sort(key=lambda column: _has_reference_level(design, column))
        exogenous = independent(within.triangle, candidates, within.lengths)

        def beyond_exogenous(columns: Sequence[int]) -> list[int]:
            kept = independent(within.triangle, [*exogenous, *columns], within.lengths)
            return kept[len(exogenous) :]

        endogenous = beyond_exogenous(range(endogenous_count))
        excluded = beyond_exogenous(range(regressor_count, within.data.width))
        return Stages(within, endogenous, exogenous, excluded)

    @property
    def instruments(self) -> list[int]:
        """Give all the columns that the first stage regresses on."""
        return self.exogenous + self.excluded

    def regression(self) -> Regression:
        """Return the target's regression, in one stage or two, unless the instruments cannot identify it."""
        target = self.within.mix_of(-1)
        if not self.endogenous:
            return Regression(self.within, target, self.exogenous)
        if len(self.excluded) < len(self.endogenous):
            raise DataError(
                f"Too few instruments for {self._listed(self.endogenous)}: {len(self.excluded)} usable. "
                "Give one for each, that is not in the model already and that no effect absorbs."
            )
        fit = Regression(self.within, target, self.endogenous + self.exogenous, self.instruments)
        if not fit.is_identified:
            raise DataError(
                f"The instruments do not move {self._listed(self.endogenous)} apart from the other terms. "
                "Use others."
            )
        return fit

    def dropped_notices(self) -> list[Notice]:
        """Name the columns that were dropped, by their cause."""
        kept = {*self.endogenous, *self.exogenous, *self.excluded}
        dropped = [column for column in range(self.within.data.width) if column not in kept]
        absorbed = [column for column in dropped if self._is_absorbed(column)]
        dependent = sorted(set(dropped) - set(absorbed))
        parts = []
        if absorbed:
            parts.append(f"{self._listed(absorbed)}, which the effects absorb")
        if dependent:
            parts.append(f"{self._listed(dependent)}, as constant or following from the rest")
        return [Notice("dependent", f"Dropped {'; '.join(parts)}.")] if parts else []

    def _is_absorbed(self, column: int) -> bool:
        """Tell whether the formula's effects alone leave nothing of a column."""
        within = self.within
        if not within.data.training.roles.effects:
            return False
        return not independent(within.triangle, [column], within.lengths)

    def name_of(self, column: int) -> str:
        return self.within.data.design.names[1 + column]  # the first name is the intercept's

    def _listed(self, columns: Sequence[int]) -> str:
        return listed([quoted(self.name_of(column)) for column in columns], 4)


def _has_reference_level(design: Design, column: int) -> bool:
    """Tell whether one of a column's factors is the first level of its category."""
    for factor in design.products[column]:
        levels = design.maker.categories.get(factor.name)
        if levels and factor.level == levels[0]:
            return True
    return False
