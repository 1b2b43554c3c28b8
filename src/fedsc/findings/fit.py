"""How well mixtures of 1, 2, 3… classes fit the records: as in a latent class analysis."""

import math

import numpy as np
from scipy.special import entr, logsumexp

from fedsc.findings.cohort import Cohort
from fedsc.findings.results import Fit
from fedsc.findings.small_cells import ALL, is_few
from fedsc.findings.sums import Part, to_fixed, to_float


def site_sums(classes: int, cohort: Cohort) -> Part:
    joint = cohort.log_joints[classes]
    likelihoods = logsumexp(joint, axis=1) if len(joint) else np.empty(0)
    posteriors = np.exp(joint - likelihoods[:, None])
    terms = (likelihoods, entr(posteriors).sum(axis=1), *posteriors.T)
    return {
        "sums": to_fixed([math.fsum(term) for term in terms]),
        "people": cohort.count_people(joint.argmax(axis=1), classes)[ALL],
    }


def pooled(classes: int, parameters: int, total: Part, shown: int) -> Fit:
    """BIC counts the records `shown` in Table 1, or it would tell a hidden cluster's size."""
    log_likelihood, entropy, *sizes = to_float(total["sums"]).tolist()
    records = round(sum(sizes))
    if not shown:
        return Fit(classes, *[math.nan] * 4)
    return Fit(
        clusters=classes,
        log_likelihood=log_likelihood,
        bic=parameters * math.log(shown) - 2 * log_likelihood,
        entropy=1 - entropy / (records * math.log(classes)) if classes > 1 else 1,
        smallest_share=math.nan if is_few(total["people"]).any() else min(sizes) / records,
    )
