"""CPT-v (Marlin and Zemel 2009), fitted by EM over the observed and the missing cells.

Each user belongs to one cluster, which has a categorical distribution over the rating levels for
each item. A cell is observed with a probability that depends only on its rating level.
"""

import numpy as np
from scipy import sparse, special

from mnarbench.learners.base import FitContext
from mnarbench.learners.data import Observations
from mnarbench.learners.low_rank import LowRankPredictor, append_mean_row
from mnarbench.learners.settings import SearchSpace, create_geometric_spec, create_integer_spec

MAX_DENSITY = 0.999  # keeps the probability of a missing cell positive for a complete matrix


class CPTv:
    """The state of the EM algorithm for CPT-v.

    Attributes:
        cluster_probabilities: P(cluster).
        rating_probabilities: P(level | item, cluster), as items × levels × clusters.
        observation_probabilities: P(observed | level).
        responsibilities: The posterior P(cluster | user), as users × clusters.
    """

    def __init__(self, context: FitContext) -> None:
        data = context.data
        settings = context.settings
        user_count, item_count = data.shape
        cluster_count = int(settings["clusters"])
        self._levels, level_index = data.encode_rating_levels()
        level_count = len(self._levels)
        self._level_counts = np.bincount(level_index)
        # A 0/1 matrix with a row for each user, and a column for each pair of item and level.
        column = data.item.astype(np.int64) * level_count + level_index
        self._rating_indicators = sparse.csr_array(
            (np.ones(len(data)), (data.user, column)), (user_count, item_count * level_count)
        )

        # The priors are pseudo-counts. Each pair of cluster and item gets `smoothing` ratings. The
        # data barely identify the observation probabilities, so their prior has the weight of
        # `selection_prior` copies of the data in which ratings are missing completely at random.
        level_frequencies = (self._level_counts / len(data))[:, None]
        density = min(len(data) / user_count / item_count, MAX_DENSITY)
        self._rating_prior = settings["smoothing"] * level_frequencies
        self._observed_prior = settings["selection_prior"] * self._level_counts
        self._missing_prior = self._observed_prior * (1 / density - 1)

        self.observation_probabilities = np.full(level_count, density)
        self.cluster_probabilities = np.full(cluster_count, 1 / cluster_count)
        jitter = context.rng.uniform(0.8, 1.2, (item_count, level_count, cluster_count))
        self.rating_probabilities = level_frequencies * jitter
        self.rating_probabilities /= self.rating_probabilities.sum(axis=1, keepdims=True)
        self._run_e_step()

    @staticmethod
    def get_search_space(data: Observations) -> SearchSpace:
        return {
            "smoothing": create_geometric_spec(4, ratio=2),
            "clusters": create_integer_spec(4, grid=(1, 2, 4, 8, 16)),
            "selection_prior": create_geometric_spec(1, ratio=4, step_count=4),
            "rounds": create_integer_spec(40),
        }

    def run_round(self) -> None:
        """Run one iteration of EM."""
        self._run_m_step()
        self._run_e_step()

    def create_predictor(self) -> LowRankPredictor:
        cluster_means = np.einsum("ivk,v->ik", self.rating_probabilities, self._levels)
        return LowRankPredictor(
            append_mean_row(self.responsibilities), append_mean_row(cluster_means)
        )

    def _run_e_step(self) -> None:
        """Update the posteriors of each user's cluster and of a missing cell's rating level."""
        observation_probabilities = self.observation_probabilities[:, None]
        missing_by_level = self.rating_probabilities * (1 - observation_probabilities)
        missing_probability = missing_by_level.sum(axis=1, keepdims=True)
        self._missing_level_posterior = missing_by_level / missing_probability
        # All cells are summed as if they were missing, and the observed ones are then corrected.
        log_ratios = np.log(
            self.rating_probabilities * observation_probabilities / missing_probability
        )
        cluster_count = len(self.cluster_probabilities)
        log_joint = self._rating_indicators @ log_ratios.reshape(-1, cluster_count)
        log_all_missing = np.log(missing_probability).sum(axis=(0, 1))
        log_joint += log_all_missing + np.log(self.cluster_probabilities)
        log_evidence = special.logsumexp(log_joint, axis=1, keepdims=True)
        self.responsibilities = np.exp(log_joint - log_evidence)

    def _run_m_step(self) -> None:
        """Update the parameters from the expected counts and the priors."""
        cluster_sizes = self.responsibilities.sum(axis=0)
        observed_counts = self._rating_indicators.T @ self.responsibilities
        observed_counts = observed_counts.reshape(self.rating_probabilities.shape)
        missing_totals = (cluster_sizes - observed_counts.sum(axis=1, keepdims=True)).clip(0)
        missing_counts = missing_totals * self._missing_level_posterior

        smoothed_sizes = cluster_sizes + 1
        self.cluster_probabilities = smoothed_sizes / smoothed_sizes.sum()
        self.rating_probabilities = observed_counts + missing_counts + self._rating_prior
        self.rating_probabilities /= self.rating_probabilities.sum(axis=1, keepdims=True)
        observed_by_level = self._level_counts + self._observed_prior
        total_by_level = observed_by_level + missing_counts.sum(axis=(0, 2)) + self._missing_prior
        self.observation_probabilities = observed_by_level / total_by_level
