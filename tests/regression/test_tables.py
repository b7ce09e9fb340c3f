"""Tables that are not quite arrays of numbers."""

import numpy as np
import pytest
from regression.problems import cohort

from sc_wrench.regression import RelativeShift, relative_shift_path


@pytest.mark.parametrize("fit", [relative_shift_path, RelativeShift().fit])
@pytest.mark.parametrize(
    ("table", "message"),
    [
        (lambda adata: adata, r"adata\.to_df\(\)"),
        (lambda adata: adata.to_df().join(adata.obs["sex"]), "'sex'.*get_dummies"),
        (lambda adata: adata.to_df().round().astype("Int64").mask(np.eye(*adata.shape, -1, dtype=bool)), "Write 0"),
    ],
)
def test_the_error_names_the_fix(fit, table, message):
    adata = cohort()
    with pytest.raises(ValueError, match=message):
        fit(table(adata), adata.obs["age"])
