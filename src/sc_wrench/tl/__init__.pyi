from ._compare_methods import compare_methods as compare_methods
from ._differential import differential as differential
from ._fold_change_bias import fold_change_bias as fold_change_bias
from ._markers import markers as markers
from ._predict import predict as predict
from ._pseudocount_bias import pseudocount_bias as pseudocount_bias
from ._relative_shift import relative_shift as relative_shift
from ._spike_in_trend import spike_in_trend as spike_in_trend
