"""Which columns the two stages can use."""

from typing import NamedTuple

import numpy as np

from regcli.core.errors import DataError
from regcli.core.report import Notice
from regcli.core.text import listed, quoted
from regcli.design.design import Design
from regcli.models.panel.regression import Regression, independent
from regcli.models.panel.within import Within


class Stages(NamedTuple):
    """Positions among the columns of a `Within`, without those that follow from others."""

    within: Within
    endogenous: list[int]
    exogenous: list[int]
    excluded: list[int]
    """The instruments that are not regressors."""

    @staticmethod
    def of(within: Within, design: Design) -> Stages:
        width, own = len(design.products), sum(map(len, design.term_products[: design.endogenous or 0]))

        def has_reference(column: int) -> bool:
            factors = design.products[column] if design.effects else ()
            return any(
                (factor.level,) == design.maker.categories.get(factor.name, ())[:1] for factor in factors
            )

        # Where the effects absorb the sum of a term's levels, its reference is the one to drop.
        exogenous = independent(within.triangle, sorted(range(own, width), key=has_reference), within.lengths)
        endogenous, excluded = (
            independent(within.triangle, [*exogenous, *columns], within.lengths)[len(exogenous) :]
            for columns in (range(own), range(width, within.data.width))
        )
        return Stages(within, endogenous, exogenous, excluded)

    def _names(self, columns: list[int]) -> str:
        return listed([quoted(self.within.data.design.names[1 + column]) for column in columns], 4)

    def second(self) -> Regression:
        instruments = self.exogenous + self.excluded if self.endogenous else None
        fit = Regression(self.within, self.within.column(-1), self.endogenous + self.exogenous, instruments)
        if len(self.excluded) < len(self.endogenous):
            raise DataError(
                f"Too few instruments for {self._names(self.endogenous)}: {len(self.excluded)} usable. "
                "Give one for each, that is not in the model already and that no effect absorbs."
            )
        if instruments and not fit.is_identified:
            raise DataError(
                f"The instruments do not move {self._names(self.endogenous)} apart from the other terms. "
                "Use others."
            )
        return fit

    def dropped_notices(self) -> list[Notice]:
        within, kept = self.within, {*self.endogenous, *self.exogenous, *self.excluded}
        dropped = [column for column in range(within.data.width) if column not in kept]
        has_effects = bool(within.data.training.roles.effects)
        absorbed = [
            c for c in dropped if has_effects and not independent(within.triangle, [c], within.lengths)
        ]
        causes = {
            "which the effects absorb": absorbed,
            "as constant or following from the rest": sorted(np.setdiff1d(dropped, absorbed).astype(int)),
        }
        parts = [f"{self._names(columns)}, {cause}" for cause, columns in causes.items() if columns]
        return [Notice("dependent", f"Dropped {'; '.join(parts)}.")] if parts else []
