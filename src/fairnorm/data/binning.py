"""Cutting raw scores into the ordered categories of an item."""

import numpy as np

from fairnorm.kernels.arrays import Floats, Ints

_NINTHS = np.arange(1, 9) / 9
_TAILS = np.array([0.05, 0.95, 0.02, 0.98, 0.005])
_SMALLEST_BIN = 5
UNCUT = {"tails": 15, "equal": 9, "none": np.inf}
"""The most distinct values that each method leaves as they are."""


def bin_starts(counts: Floats, method: str) -> Ints:
    """Which values, given how many people have each from worst to best, start a new bin.

    A cut goes between the two values that come nearest to its share of the people, so ties stay
    together. By default no cut leaves fewer than five people in a bin; the tails give way first.
    """
    if len(counts) <= UNCUT[method]:
        return np.arange(1, len(counts))
    below, total = np.cumsum(counts)[:-1], counts.sum()
    if method == "equal":
        return np.unique([np.abs(below - share * total).argmin() for share in _NINTHS]) + 1
    chosen: list[int] = []
    room = np.minimum(below, total - below)
    for share in np.concatenate([_NINTHS, _TAILS]):
        at = int(
            np.abs(below - np.clip(share * total, _SMALLEST_BIN, total - _SMALLEST_BIN)).argmin()
        )
        if room[at] >= _SMALLEST_BIN or not chosen:
            chosen.append(at)
            room = np.minimum(room, np.abs(below - below[at]))
    return np.sort(chosen) + 1
