"""Residuals of people's answers at their estimated abilities."""

import numpy as np

from fairnorm.kernels.arrays import Floats, chunks
from fairnorm.kernels.families import categories
from fairnorm.kernels.graded import LOWER, SHIFT, SLOPE, SPECIFIC, UPPER, Answers, Rows


def person_fit(
    curves: Floats, rows: Rows, answers: Answers, factors: Floats
) -> tuple[Floats, Floats]:
    """Snijders' lz* of each person, and the residual of each answer.

    `factors` holds the general factor and then the specific ones, by people. lz* is the
    standardized log-likelihood of the answers, less the part that estimating the factors explains.
    """
    lz, residuals = np.empty(len(answers)), np.empty(answers.shape)
    loadings = curves[:, SPECIFIC, None] * np.eye(len(factors))[rows.block]
    loadings[:, 0] = curves[:, SLOPE]
    for part in chunks(len(answers), len(curves)):
        eta = curves[:, SHIFT, None] + loadings @ factors[:, part]
        fit, chosen = (
            categories(rows.family, curves[:, LOWER], curves[:, UPPER], eta),
            answers[part].T,
        )
        picked = chosen[rows.column] == np.arange(len(curves))[:, None]
        p = fit.p * np.logical_or.reduceat(picked, rows.starts)[rows.form]
        surprise = np.log(fit.p)
        surprise -= np.add.reduceat(p * surprise, rows.starts)[rows.form]
        score, link = (picked * fit.rise).T @ loadings, (p * fit.rise * surprise).T @ loadings
        information = np.einsum("ri,ra,rb->iab", p * fit.rise**2, loadings, loadings, optimize=True)
        slope = np.einsum("iab,ib->ia", np.linalg.pinv(information, 1e-10, hermitian=True), link)
        whole = (p * surprise**2).sum(axis=0)
        left = whole - (slope * link).sum(axis=1)
        lz[part] = (picked * surprise).sum(axis=0) - (slope * score).sum(axis=1)
        lz[part] /= np.sqrt(np.where(left > 1e-6 * whole + 1e-12, left, np.nan))
        means = np.add.reduceat(p * rows.category[:, None], rows.starts)
        expected = np.take_along_axis(means, rows.form[chosen], axis=0)
        residuals[part] = np.where(chosen < 0, np.nan, rows.category[chosen] - expected).T
    return lz, residuals
