"""What each step of `tl.differential` is worth on real data: the test with that step switched off."""

import warnings
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np
import pandas as pd
from accuracy import markdown
from differential_checks import confirmed_in_cohorts
from differential_expression import STUDIES, rates
from scipy import stats

from sc_wrench import _differential as test
from sc_wrench._shift import Shift, find_shift
from sc_wrench.tl import _differential_tables


def plain_adjustment(p_values, _):
    return [stats.false_discovery_control(each) for each in p_values]


def pooled(self, fit):
    squares = fit.squares if self._parts is None else np.square(self._parts @ fit.residuals)
    return squares.sum(axis=0) / self.freedom.sum() + 1e-18, self.freedom.sum()


def exact_shift(changes, errors):
    return find_shift(changes, errors)._replace(standard_error=0.0)


SWITCHES = {
    "Nothing": nullcontext(),
    "Size factors": patch.object(test._normalization, "ROUNDS", 0),
    "The shift": patch.object(test._normalization, "find_shift", lambda *_: Shift(0.0, 0.0, 1.0)),
    "Its error": patch.object(test._normalization, "find_shift", exact_shift),
    "Sample weights": patch.object(test._least_squares, "TEMPERING", 0),
    "Sandwich variance": patch.object(test._variance.Sandwich, "variances", pooled),
    "Moderation": patch.object(test._moderation.Moderator, "__call__", lambda _, *own: own),
    "Its heavier tails": patch.object(test._moderation, "MAX_BORROWING", 1e6),
    "Presence": patch.object(test._p_values, "PRESENCE_WEIGHT", 0),
    "Adaptive groups": patch.object(_differential_tables, "adjust", plain_adjustment),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows = {}
    for name, switch in SWITCHES.items():
        with switch:
            table = 100 * pd.DataFrame([rates(study, "ours") for study in STUDIES.values()])
            worst = {"worst null": table["null"].max(), "worst fdr": table["fdr"].max()}
            rows[name] = table.mean().to_dict() | worst | confirmed_in_cohorts("ours")
    print(markdown(pd.DataFrame(rows).T, 1))
