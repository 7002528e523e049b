"""How the values of a parameter table make up category curves and populations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairnorm.kernels.arrays import Floats, Ints, totals
from fairnorm.kernels.graded import SLOPE, SPECIFIC, Rows

CORRELATION, SPREAD = 5, 6


@dataclass(frozen=True)
class Structure:
    """A map from the free parameters to a model.

    A category row has five slots: lower and upper threshold, shift, slope and specific slope. Two
    more may follow: its specific factor's correlation with ability, and that factor's SD. They are
    folded into the slopes, so that the factors which are integrated over stay independent.

    Attributes:
        free: For each value, the number of its parameter, or -1 if it is fixed.
        sources: Rows by slots by terms: the values that add up to each slot.
        multipliers: What each of those is multiplied by.
        moments: The values that describe the populations.
        design: Populations by (mean, variance) by those values.
    """

    rows: Rows
    values: Floats
    free: Ints
    sources: Ints
    multipliers: Floats
    moments: Ints
    design: Floats

    @cached_property
    def start(self) -> Floats:
        """The free parameters as the values have them."""
        x = np.empty(self.free.max() + 1)
        x[self.free[self.free >= 0]] = self.values[self.free >= 0]
        return x

    @cached_property
    def parameters(self) -> tuple[Ints, Ints]:
        """The parameters of each row's terms, and of `moments`; a last one takes what is fixed."""
        number = np.where(self.free < 0, len(self.start), self.free)
        return number[self.sources].reshape(len(self.sources), -1), number[self.moments]

    def filled(self, x: Floats) -> Floats:
        """The values, with the free ones taken from `x`."""
        return np.where(self.free < 0, self.values, x[self.free])

    def slots(self, x: Floats) -> Floats:
        """Each row's slots, before any folding."""
        return (self.filled(x)[self.sources] * self.multipliers).sum(axis=2)

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        """The category curves, and each population's mean and variance; NaN for an impossible x."""
        slots = self.slots(x)
        if slots.shape[1] > CORRELATION:
            specific, r = slots[:, SPECIFIC] * slots[:, SPREAD], slots[:, CORRELATION]
            slots[:, SLOPE] += specific * r
            slots[:, SPECIFIC] = specific * np.sqrt(np.where(np.abs(r) < 1, 1 - r**2, np.nan))
        return slots[:, :CORRELATION], self.design @ self.filled(x)[self.moments]

    @cached_property
    def _unfolded(self) -> Floats:
        size, slots = self.sources.shape[:2]
        return (np.eye(slots)[:, :, None] * self.multipliers[:, None]).reshape(size, slots, -1)

    def jacobian(self, x: Floats) -> Floats:
        """Rows by the five slots of a curve by the row's terms."""
        if self.sources.shape[1] == CORRELATION:
            return self._unfolded
        specific, r, sd = self.slots(x)[:, SPECIFIC:].T
        rest = np.sqrt(1 - r**2)
        fold = np.tile(np.eye(5, 7), (len(r), 1, 1))
        fold[:, SLOPE, SPECIFIC:] = np.c_[sd * r, specific * sd, specific * r]
        fold[:, SPECIFIC, SPECIFIC:] = np.c_[sd * rest, -specific * sd * r / rest, specific * rest]
        return fold @ self._unfolded

    def collect(self, jacobian: Floats, curves: Floats, populations: Floats) -> Floats:
        """Turn gradients for the curves and the populations into one for the parameters."""
        (terms, moments), size = self.parameters, len(self.start) + 1
        items = totals(terms.ravel(), np.einsum("cs,cse->ce", curves, jacobian).ravel(), size)
        return (items + totals(moments, np.einsum("gk,gkt->t", populations, self.design), size))[
            :-1
        ]

    def assemble(self, jacobian: Floats, curves: Floats, populations: Floats) -> Floats:
        """The same for information: 5 by 5 for each curve, and a diagonal for each population."""
        (terms, moments), size = self.parameters, len(self.start) + 1
        entries = jacobian.transpose(0, 2, 1) @ curves @ jacobian
        pairs = terms[:, :, None] * size + terms[:, None]
        matrix = totals(pairs.ravel(), entries.ravel(), size * size).reshape(size, size)
        flat = self.design.reshape(-1, len(moments))
        np.add.at(matrix, np.ix_(moments, moments), flat.T @ (populations.reshape(-1, 1) * flat))
        return matrix[:-1, :-1]
