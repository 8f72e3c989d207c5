"""The built-in imputation model g of the doubly robust objectives."""

from mnarbench._utils.arrays import Array
from mnarbench.learners.base import FitContext, LeastSquaresProblem
from mnarbench.learners.data import Observations
from mnarbench.learners.factorization import FEATURE_PENALTY_SPEC, FM
from mnarbench.learners.low_rank import LowRankPredictor
from mnarbench.learners.pattern_features import add_pattern_features
from mnarbench.learners.settings import SearchSpace, SettingSpec

IMPUTATION_PREFIX = "imputation_"  # of the settings of g
# With features, g holds a matrix in memory for each entity of an axis. Above this many users or
# items, pattern features are not searched.
MAX_ENTITIES_FOR_PATTERN_SEARCH = 20_000


class FMImputationModel:
    """An FM with the `imputation_*` settings, whose features include the pattern features.

    Args:
        context: The inputs of the fit.
        weight: Each rating's weight in the fit of g.
    """

    def __init__(self, context: FitContext, weight: Array) -> None:
        settings = {
            name.removeprefix(IMPUTATION_PREFIX): value
            for name, value in context.settings.items()
            if name.startswith(IMPUTATION_PREFIX)
        }
        settings["factors"] = context.settings["factors"]
        pattern_count = int(context.settings["pattern_features"])
        data = add_pattern_features(context.data, pattern_count, context.rng)
        self._model = FM(context._replace(data=data, settings=settings))
        self._weight = weight

    @staticmethod
    def get_search_space(data: Observations) -> SearchSpace:
        """Return the settings of g for the training data `data`."""
        fm_space = FM.get_search_space(data)
        pattern_grid: tuple[int, ...] = ()
        if max(data.shape) <= MAX_ENTITIES_FOR_PATTERN_SEARCH:
            pattern_grid = 0, 1, 2, 4
            fm_space["feature_penalty"] = FEATURE_PENALTY_SPEC
        else:
            # The user can still fix `pattern_features`, and the features then need a penalty.
            fm_space.setdefault("feature_penalty", FEATURE_PENALTY_SPEC._replace(grid=()))
        space = {
            "pattern_features": SettingSpec(
                0, pattern_grid, minimum=0, maximum=100, is_integer=True
            ),
        }
        for name in "penalty", "offset_penalty", "feature_penalty":
            space[IMPUTATION_PREFIX + name] = fm_space[name]
        return space

    def fit_target(self, target: Array, round_count: int) -> LowRankPredictor:
        """Continue the fit toward each rating's `target` for `round_count` rounds, and return g."""
        problem = LeastSquaresProblem(self._weight, target)
        for _ in range(round_count):
            self._model.run_round(problem)
        return self._model.create_predictor()
