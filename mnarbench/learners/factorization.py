"""MF, PMF and the factorization machine (FM), fitted by alternating least squares.

All three predict μ + b_u + b_i + p_u·q_i. The *embedding* of a user holds its factors p_u and then
its offset b_u, and likewise for an item. In MF the embeddings are the parameters. In FM they are
pooled from the parameters of the entity's id and features.
"""

from functools import partial
from operator import methodcaller

import numpy as np
from scipy import sparse

from mnarbench._utils.arrays import Array, iter_slices
from mnarbench._utils.simd import BLOCK_SIZE, round_up
from mnarbench.learners.all_cells import multiply_predictions
from mnarbench.learners.als_kernels import (
    ROWS_PER_TILE,
    NormalEquations,
    build_symmetric_systems,
    compute_weighted_sums,
    solve_embeddings,
    solve_feature_parameters,
)
from mnarbench.learners.base import FitContext, LeastSquaresProblem
from mnarbench.learners.data import AXES, ITEM_AXIS, USER_AXIS, Observations
from mnarbench.learners.low_rank import LowRankPredictor
from mnarbench.learners.settings import SearchSpace, create_geometric_spec, create_integer_spec

FEATURE_PENALTY_SPEC = create_geometric_spec(8, ratio=2)  # in multiples of an id's penalties
CELLS_PER_TASK = 1 << 15  # the approximate number of ratings in one task of the thread pool
_ZERO_OFFSET_PENALTY = 1e100  # holds the offsets at 0 for PMF, which has no `offset_penalty`


class MF:
    """Matrix factorization with a user, an item and a global offset.

    Attributes:
        embeddings: By axis, a matrix with one row for each entity.
        global_offset: The constant μ.
        penalty: The L2 penalty of each component of an embedding.
    """

    def __init__(self, context: FitContext) -> None:
        self._context = context
        factor_count = int(context.settings["factors"])
        self.penalty = np.full(factor_count + 1, float(context.settings["penalty"]))
        self.penalty[-1] = context.settings.get("offset_penalty", _ZERO_OFFSET_PENALTY)
        self.global_offset = 0.0
        self.embeddings = [np.zeros((count, factor_count + 1)) for count in context.data.shape]
        item_factors = self.embeddings[ITEM_AXIS][:, :-1]
        item_factors[:] = context.rng.normal(0, 0.1 * factor_count**-0.25, item_factors.shape)
        self._problem: LeastSquaresProblem | None = None
        # By axis, the weights and the targets of `_problem` in the cell order of that axis.
        self._sorted_columns: list[list[Array]] = []

    @staticmethod
    def get_search_space(data: Observations) -> SearchSpace:
        # The penalty removes the singular values that are smaller than it. So it starts at half
        # the largest singular value that ratings of pure noise would have.
        noise_singular_value = sum(np.sqrt(len(data) / count) for count in data.shape)
        return {
            "penalty": create_geometric_spec(
                0.5 * noise_singular_value, ratio=2**0.5, step_count=12
            ),
            "offset_penalty": create_geometric_spec(4, ratio=2),
            "factors": create_integer_spec(20, grid=(2, 5, 10, 20, 40)),
            "rounds": create_integer_spec(15),
        }

    def run_round(self, problem: LeastSquaresProblem) -> None:
        """Solve `problem` for all users, and then for all items."""
        is_first_round = self._problem is None
        if problem is not self._problem:
            self._set_problem(problem)
        if is_first_round and not problem.dense_weight:
            self._initialize_offsets()
        for axis in AXES:
            self._center_offsets(axis)
            self._solve_axis(axis, self._build_equations(axis, problem))

    def create_predictor(self) -> LowRankPredictor:
        return LowRankPredictor.from_embeddings(
            self.embeddings[USER_AXIS], self.embeddings[ITEM_AXIS], self.global_offset
        )

    def _set_problem(self, problem: LeastSquaresProblem) -> None:
        """Sort the weights and targets of `problem` by item, once for all rounds that use it."""
        self._problem = problem
        item_order = self._context.data.compressed_axes[ITEM_AXIS].cell_order
        columns_by_user = [problem.weight, problem.target]
        sort_by_item = methodcaller("take", item_order)
        columns_by_item = list(self._context.parallel_map(sort_by_item, columns_by_user))
        self._sorted_columns = [columns_by_user, columns_by_item]

    def _initialize_offsets(self) -> None:
        """Estimate μ and the item offsets, so that the first round already fits the factors."""
        weight, target = self._sorted_columns[ITEM_AXIS]
        cell_offsets = self._context.data.compressed_axes[ITEM_AXIS].cell_offsets
        weight_sums, target_sums = compute_weighted_sums(cell_offsets, weight, target)
        self.global_offset = float(target_sums.sum() / (weight_sums.sum() or 1))
        residual_sums = target_sums - self.global_offset * weight_sums
        item_offsets = residual_sums / (weight_sums + self.penalty[-1])
        self.embeddings[ITEM_AXIS][:, -1] = item_offsets
        self._get_id_parameters(ITEM_AXIS)[:, -1] = item_offsets

    def _get_id_parameters(self, axis: int) -> Array:
        """Return a view of the parameters that belong to the ids of `axis`."""
        return self.embeddings[axis]

    def _center_offsets(self, axis: int) -> float:
        """Move the mean offset of `axis` into μ, and return that shift.

        This changes no prediction, and reduces the penalty.
        """
        shift = float(self._get_id_parameters(axis)[:, -1].mean())
        self.embeddings[axis][:, -1] -= shift
        self.global_offset += shift
        return shift

    def _build_equations(self, axis: int, problem: LeastSquaresProblem) -> NormalEquations:
        """Express `problem` in the embeddings of `axis`, with those of the other axis fixed."""
        size = len(self.penalty)
        design = self._build_design(1 - axis)
        system_height = round_up(size, ROWS_PER_TILE)
        if problem.dense_weight:
            # A sum over all cells of low-rank matrices needs only their Gram matrices.
            shared_system = problem.dense_weight * design[:, :system_height].T @ design
            dense_rhs = self._compute_dense_rhs(axis, problem, design[:, :size])
        else:
            shared_system = np.zeros((system_height, design.shape[1]))
            dense_rhs = np.empty((0, size))
        cells = self._context.data.compressed_axes[axis]
        weight, target = self._sorted_columns[axis]
        return NormalEquations(
            cells.cell_offsets, cells.other_index, weight, target, design, shared_system, dense_rhs
        )

    def _build_design(self, fixed_axis: int) -> Array:
        """Build `NormalEquations.design` from the embeddings of `fixed_axis`."""
        embeddings = self.embeddings[fixed_axis]
        entity_count, size = embeddings.shape
        design = np.zeros((entity_count, round_up(size + 1, BLOCK_SIZE)))
        design[:, :size] = embeddings
        design[:, size - 1] = 1
        design[:, size] = -self.global_offset - embeddings[:, -1]
        return design

    def _compute_dense_rhs(
        self, axis: int, problem: LeastSquaresProblem, regressors: Array
    ) -> Array:
        """Compute dense_weight · B · `regressors` without forming the dense target B."""
        dense_rhs = np.zeros_like(self.embeddings[axis])
        for dense_target in problem.dense_targets:
            if isinstance(dense_target, LowRankPredictor):
                other_factors = dense_target.get_known_factors(1 - axis)
                cross_product = problem.dense_weight * other_factors.T @ regressors
                dense_rhs += dense_target.get_known_factors(axis) @ cross_product
            else:
                shape = self._context.data.shape
                product = multiply_predictions(dense_target, shape, axis, regressors)
                dense_rhs += problem.dense_weight * product
        return dense_rhs

    def _solve_axis(self, axis: int, equations: NormalEquations) -> None:
        """Update the embeddings of `axis` to the solutions of `equations`, in parallel tasks."""
        entity_count = len(self.embeddings[axis])
        entities_per_task = 1 + entity_count * CELLS_PER_TASK // len(self._context.data)
        entity_slices = iter_slices(0, entity_count, entities_per_task)
        solve_slice = partial(self._solve_slice, axis, equations)
        list(self._context.parallel_map(solve_slice, entity_slices))

    def _solve_slice(self, axis: int, equations: NormalEquations, entities: slice) -> None:
        embeddings = self.embeddings[axis]
        solve_embeddings(equations, entities.start, entities.stop, self.penalty, embeddings)


class PMF(MF):
    """Probabilistic MF around the mean rating, without offsets (Salakhutdinov and Mnih 2007)."""

    @staticmethod
    def get_search_space(data: Observations) -> SearchSpace:
        space = MF.get_search_space(data)
        del space["offset_penalty"]
        return space


class FM(MF):
    """A second-order factorization machine over ids and features (Rendle 2010).

    Attributes:
        feature_matrices: By axis, a CSC matrix with one row for each entity. Its columns are the
            one-hot encoded ids and then the features.
        parameters: By axis, a row of factors and an offset for each column of the feature matrix.
        penalties: By axis, the L2 penalty of each entry of `parameters`.
    """

    def __init__(self, context: FitContext) -> None:
        super().__init__(context)
        self.feature_matrices: list[sparse.csc_array] = []
        self.parameters: list[Array] = []
        self.penalties: list[Array] = []
        for embeddings, features in zip(self.embeddings, context.data.features, strict=True):
            entity_count, size = embeddings.shape
            if features is None:
                features = np.empty((entity_count, 0))
            feature_count = features.shape[1]
            column_blocks = [sparse.eye(entity_count), sparse.csc_array(features)]
            self.feature_matrices.append(sparse.hstack(column_blocks, "csc"))
            self.parameters.append(np.vstack([embeddings, np.zeros((feature_count, size))]))
            penalty_multipliers = np.ones(entity_count + feature_count)
            penalty_multipliers[entity_count:] = context.settings.get("feature_penalty", 1)
            self.penalties.append(np.outer(penalty_multipliers, self.penalty))

    @staticmethod
    def get_search_space(data: Observations) -> SearchSpace:
        space = MF.get_search_space(data)
        if any(features is not None for features in data.features):
            space["feature_penalty"] = FEATURE_PENALTY_SPEC
        return space

    def _get_id_parameters(self, axis: int) -> Array:
        return self.parameters[axis][: len(self.embeddings[axis])]

    def _center_offsets(self, axis: int) -> float:
        shift = super()._center_offsets(axis)
        self._get_id_parameters(axis)[:, -1] -= shift
        return shift

    def _solve_axis(self, axis: int, equations: NormalEquations) -> None:
        embeddings = self.embeddings[axis]
        parameters = self.parameters[axis]
        has_only_ids = len(parameters) == len(embeddings)
        if has_only_ids:
            super()._solve_axis(axis, equations)
            parameters[:] = embeddings
            return
        matrix = self.feature_matrices[axis]
        feature_csc = matrix.data, matrix.indices, matrix.indptr
        systems = build_symmetric_systems(equations)
        solve_feature_parameters(systems, feature_csc, self.penalties[axis], parameters, embeddings)
