"""Training objectives without an imputation model.

In the formulas, the sums are over all cells, o is 1 for an observed cell and otherwise 0, r is the
rating, f the prediction, e the error that a `Loss` defines, and w = 1/p̂ the inverse propensity.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, repeat
from typing import ClassVar

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.learners.base import FitContext, FitState, LeastSquaresProblem
from mnarbench.learners.data import Observations
from mnarbench.learners.losses import Loss, SquaredLoss, normalize_weights
from mnarbench.learners.low_rank import LowRankPredictor
from mnarbench.learners.settings import SearchSpace, SettingSpec, create_geometric_spec


@dataclass(frozen=True)
class WeightedErrorObjective:
    """Σo·w·e, or Σo·e if `weighted` is false. It is the base class of the other objectives.

    Every objective is divided by the mean weight, so that a penalty has the same effect in all of
    them. The IPS and SNIPS objectives are therefore identical.

    Attributes:
        weighted: Whether the objective uses propensities.
        loss_class: Defines e.
        supports_log_loss: Whether `loss_class` can be `LogLoss`.
    """

    weighted: bool = True
    loss_class: type[Loss] = SquaredLoss
    supports_log_loss: ClassVar[bool] = True

    def compute_weights(self, data: Observations) -> Array:
        """Compute w for each rating of `data`, or ones if the objective is not `weighted`."""
        if not self.weighted:
            return np.ones(len(data))
        assert data.propensity is not None
        return 1 / data.propensity

    def get_search_space(self, data: Observations) -> SearchSpace:
        """Return the settings that the objective adds to the model's, for the training `data`."""
        return {}

    def iter_problems(self, context: FitContext, model: FitState) -> Iterator[LeastSquaresProblem]:
        """Yield the problem of each round.

        Args:
            context: The data and the settings of the fit.
            model: The model being fitted. The caller must update it before requesting the next
                problem, which can depend on its predictions.
        """
        weight = normalize_weights(self.compute_weights(context.data))
        problems = self.loss_class(context).iter_problems(weight, model)
        yield from islice(problems, int(context.settings["rounds"]))


class HeuristicImputationObjective(WeightedErrorObjective):
    """Σo·e + ω·Σ(1 − o)(f − γ)², with the settings `omega` and `gamma` (Steck 2010)."""

    supports_log_loss = False  # The gradient of the second sum would not be of low rank.

    def get_search_space(self, data: Observations) -> SearchSpace:
        user_count, item_count = data.shape
        # Initially the missing cells together have a tenth of the weight of the observed ones.
        initial_omega = 0.1 * len(data) / user_count / item_count
        omega_spec = create_geometric_spec(initial_omega, ratio=2, step_count=6)
        omega_grid = tuple(omega for omega in omega_spec.grid if omega < 1)
        gamma_grid = tuple(np.linspace(data.rating.min(), data.rating.max(), 9).tolist())
        return {
            "omega": SettingSpec(omega_spec.initial, omega_grid, minimum=0, maximum=0.999),
            "gamma": SettingSpec(gamma_grid[2], gamma_grid, minimum=-1e9),
        }

    def iter_problems(self, context: FitContext, model: FitState) -> Iterator[LeastSquaresProblem]:
        data = context.data
        omega = context.settings["omega"]
        gamma = (context.settings["gamma"] - context.rating_mean) / context.rating_std
        # The dense term includes the observed cells, so their weight and target cancel it.
        problem = LeastSquaresProblem(
            weight=np.full(len(data), 1 - omega),
            target=(data.rating - omega * gamma) / (1 - omega),
            dense_weight=omega,
            dense_targets=(LowRankPredictor.from_constant(data.shape, gamma),),
        )
        yield from repeat(problem, int(context.settings["rounds"]))
