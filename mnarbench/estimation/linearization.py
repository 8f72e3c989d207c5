"""The result of an estimator with a formula of its own, with its first-order expansion."""

from collections.abc import Mapping

from mnarbench._utils.arrays import Array, Numeric
from mnarbench.estimation.imputation.fitted import ZERO_IMPUTATION, FittedImputation
from mnarbench.estimation.rows import Rows


class LinearizedEstimate:
    """An estimate, and its derivatives with respect to the observed cells.

    A subclass sets `value`, and implements the methods that its flags declare.

    Attributes:
        value: The estimate of the mean over all cells.
        sample_rows: The cells of the random sample, if it averages those and not the log's.
        weight_elasticity: The factor that turns a cell's influence into ∂`value`/∂log w.
        has_leverage: Whether `compute_leverage` is implemented.
        imputation: The ê that it used.
        diagnostics: Further results, by name.
    """

    value: Array
    sample_rows: Rows | None = None
    weight_elasticity: Numeric = 1.0
    has_leverage = False
    imputation: FittedImputation = ZERO_IMPUTATION
    diagnostics: Mapping[str, Array] | None = None

    @property
    def uses_log(self) -> bool:
        """Whether `compute_influence` is implemented. If not, all variance is external."""
        return self.sample_rows is None

    def compute_influence(self, rows: Rows, /) -> Array:
        """The influence of each cell of `rows` on `value`, with the weights held fixed."""
        raise NotImplementedError

    def compute_leverage(self, rows: Rows, /) -> Array:
        """The leverage of each cell of `rows` on a fitted mean, from 0 to 1."""
        raise NotImplementedError

    def compute_external_influence(self, by_user: bool) -> Array | None:
        """Independent contributions from outside the log, along axis 0, or None.

        Their squares are variances. `by_user` is whether users were sampled, rather than cells.
        """
        return None
