"""The expected category counts of a graded model at each node: the inner loop of every fit.

Likelihoods are products of table rows, so there is no exponential for each person.
"""

import numpy as np
from numba import njit

from fairnorm.kernels.arrays import Floats
from fairnorm.kernels.graded import Answers

LANES = 4
"""`expect` takes this many columns of its index at a time."""
_FAST = {"reassoc", "contract", "arcp"}


@njit(cache=True, fastmath=_FAST, error_model="numpy")
def fold(table: Floats, patterns: Answers, specific: Floats, folded: Floats) -> None:
    """Fill `folded` with each pattern's likelihood, integrated over the specific factor."""
    nodes = table.shape[2]
    product = np.empty(table.shape[1] * nodes)
    for u in range(len(patterns)):
        _multiply(table, patterns[u], product)
        out = folded[u]
        for q in range(nodes):
            out[q] = 0.0
        for s in range(len(specific)):
            part, weight = product[s * nodes : (s + 1) * nodes], specific[s]
            for q in range(nodes):
                out[q] += weight * part[q]


@njit(cache=True, fastmath=_FAST, error_model="numpy")
def unfold(
    table: Floats, patterns: Answers, specific: Floats, ratio: Floats, counts: Floats
) -> None:
    """Spread the patterns' counts, given as a ratio to their likelihood, over categories."""
    nodes = table.shape[2]
    product = np.empty(table.shape[1] * nodes)
    for u in range(len(patterns)):
        _multiply(table, patterns[u], product)
        scale = ratio[u]
        for s in range(len(specific)):
            part, weight = product[s * nodes : (s + 1) * nodes], specific[s]
            for q in range(nodes):
                part[q] *= weight * scale[q]
        for row in patterns[u]:
            out = counts[row]
            for k in range(len(product)):
                out[k] += product[k]


@njit(cache=True, fastmath=_FAST, error_model="numpy", inline="always")
def _multiply(table: Floats, pattern: Answers, product: Floats) -> None:
    flat = table.reshape(len(table), len(product))
    for k in range(len(product)):
        product[k] = 1.0
    for row in pattern:
        factor = flat[row]
        for k in range(len(product)):
            product[k] *= factor[k]


@njit(cache=True, fastmath=_FAST, error_model="numpy")
def expect(folded: Floats, index: Answers, weights: Floats, counts: Floats) -> float:
    """Add each person's posterior to the rows that they select; return the log-likelihood."""
    nodes, width = folded.shape[1], index.shape[1]
    posterior = np.empty(nodes)
    loglik = partial = 0.0
    for i in range(len(index)):
        scale, level = 1.0, 0.0
        for q in range(nodes):
            posterior[q] = 1.0
        for j in range(0, width, LANES):
            a, b, c, d = index[i, j], index[i, j + 1], index[i, j + 2], index[i, j + 3]
            for q in range(nodes):
                posterior[q] *= folded[a, q] * folded[b, q] * folded[c, q] * folded[d, q]
            if j % 16 == 12 or j + LANES == width:  # often enough to prevent underflow
                total = 1e-300
                for q in range(nodes):
                    total += posterior[q]
                level += np.log(total)
                scale = (weights[i] if j + LANES == width else 1.0) / total
                for q in range(nodes):
                    posterior[q] *= scale
        for j in range(width):
            a = index[i, j]
            for q in range(nodes):
                counts[a, q] += posterior[q]
        partial += weights[i] * level
        if i % 512 == 511:  # short sums keep rounding below what the line search must see
            loglik, partial = loglik + partial, 0.0
    return loglik + partial
