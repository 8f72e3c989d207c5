"""Compare `evaluate` with Coat's random test set: python coat_evaluate.py COAT_DIRECTORY

Models are trained on one half of the log and evaluated on the other, for several splits. The test
set without the cells of the training half serves as the ground truth.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from tabulate import tabulate

import mnarbench
from mnarbench.study.loading import load_study

SPLIT_COUNT = 10
SAMPLE_COUNT = 20
SAMPLE_SIZE = 300
LEARNERS = ("MF", "MF-IPS", "MF-DR-JL")
# Those of the leaderboard, which need no random sample.
ESTIMATORS = list(load_study("leaderboard").study.estimators)


class Split:
    """A random split of `log` into two halves, with the models trained on the first half."""

    def __init__(self, log, test_ratings, propensities, seed):
        self._rng = np.random.default_rng(seed)
        self._test_ratings = test_ratings
        self._propensities = propensities
        is_training_cell = self._rng.random(log.shape) < 0.5
        training_log = log * is_training_cell
        self._evaluation_log = log * ~is_training_cell
        self._unseen_cells = np.flatnonzero(test_ratings * (training_log == 0))

        training = mnarbench.train(
            training_log, LEARNERS, propensities / 2, test=test_ratings, search=False
        )
        # A model from `train` records its training cells, which `evaluate` excludes.
        self.trained_models = {name: training.model(name) for name in LEARNERS}
        constant_model = {"always 3": np.full(log.shape, 3.0)}
        self.all_models = self.trained_models | constant_model
        matrices = {name: model.matrix() for name, model in self.trained_models.items()}
        self.true_mse = {}
        self.relative_stderr = {}
        users = self._unseen_cells // log.shape[1]
        for name, predictions in (matrices | constant_model).items():
            errors = (predictions - test_ratings).flat[self._unseen_cells] ** 2
            self.true_mse[name] = errors.mean()
            residual_sums = np.bincount(users, errors - errors.mean())
            self.relative_stderr[name] = np.linalg.norm(residual_sums) / errors.sum()

    def evaluate_models(self, models, **options):
        """Call `mnarbench.evaluate` for `models` on the second half of the log."""
        return mnarbench.evaluate(
            self._evaluation_log, models, self._propensities, share=0.5, **options
        )

    def draw_random_sample(self):
        """Draw `SAMPLE_SIZE` test ratings outside the training half, as a matrix."""
        cells = self._rng.choice(self._unseen_cells, SAMPLE_SIZE, replace=False)
        sample = np.zeros(self._test_ratings.shape)
        sample.flat[cells] = self._test_ratings.flat[cells]
        return sample


def compute_relative_errors(splits):
    """Return each estimator's relative errors against the true MSE, as splits × `LEARNERS`."""
    relative_errors = {name: np.full((len(splits), len(LEARNERS)), np.nan) for name in ESTIMATORS}
    for row, split in enumerate(splits):
        evaluation = split.evaluate_models(split.trained_models, estimators=ESTIMATORS)
        for record in evaluation.estimates:
            if record.estimator in relative_errors:
                error = record.estimate / split.true_mse[record.model] - 1
                relative_errors[record.estimator][row, LEARNERS.index(record.model)] = error
    return relative_errors


def print_error_table(splits):
    """Print the estimators from the lowest RMSE to the highest, and the test set's own error."""
    relative_errors = compute_relative_errors(splits)
    rmse = {name: np.sqrt(np.mean(errors**2)) for name, errors in relative_errors.items()}
    rows = []
    for name in sorted(rmse, key=rmse.get):
        errors = relative_errors[name]
        ratio = rmse[name] / min(rmse.values())
        rmse_by_model = np.sqrt(np.mean(errors**2, axis=0))
        cells = [f"{ratio:.2f}", f"{rmse[name]:.1%}", f"{errors.mean():+.1%}"]
        rows.append([name, *cells, *(f"{value:.1%}" for value in rmse_by_model)])
    header = ["Estimator", "Ratio", "RMSE", "Bias", *(f"RMSE for {name}" for name in LEARNERS)]
    alignments = ["left"] + ["right"] * (len(header) - 1)
    print(tabulate(rows, header, "pipe", disable_numparse=True, colalign=alignments))

    test_stderr = np.mean([split.relative_stderr[name] for split in splits for name in LEARNERS])
    print(
        "\nRMSE and bias are in percent of the model's MSE on the random test set. Ratio: the RMSE "
        "as a multiple of the lowest. The test set's own MSE has a standard error of "
        f"{test_stderr:.1%}, clustered by user. All splits share that error and the log, so a "
        "smaller difference between two rows is no evidence."
    )


def print_interval_table(splits):
    """Print, for each pair of models, how Combined's intervals compare with the random sample's."""
    widths = defaultdict(list)
    is_covered = defaultdict(list)
    for split in splits:
        for _ in range(SAMPLE_COUNT):
            sample = split.draw_random_sample()
            evaluation = split.evaluate_models(split.all_models, random_sample=sample)
            for record in evaluation.differences:
                pair = f"{record.model} − {record.versus}"
                if record.estimator in ("Random sample", "Combined"):
                    widths[pair, record.estimator].append(record.high - record.low)
                if record.estimator == "Combined":
                    true_difference = split.true_mse[record.model] - split.true_mse[record.versus]
                    is_covered[pair].append(record.low <= true_difference <= record.high)

    rows = []
    for pair in is_covered:
        width_ratio = np.mean(widths[pair, "Combined"]) / np.mean(widths[pair, "Random sample"])
        rows.append([pair, f"{1 - width_ratio:.0%}", f"{np.mean(is_covered[pair]):.1%}"])
    print(tabulate(rows, ["Pair", "Combined is narrower by", "Its coverage"], "github"))


def main(coat_directory):
    log = np.loadtxt(coat_directory / "train.ascii")
    test_ratings = np.loadtxt(coat_directory / "test.ascii")
    propensities = np.loadtxt(coat_directory / "propensities.ascii")
    splits = [Split(log, test_ratings, propensities, seed) for seed in range(SPLIT_COUNT)]

    print(
        f"# `evaluate` on Coat\n\nEvery estimator's error for the MSE of {', '.join(LEARNERS)}, "
        f"over {SPLIT_COUNT} splits. The models are trained on one half of the biased log and "
        "evaluated on the other, with the propensities that come with the data.\n"
    )
    print_error_table(splits)
    print(
        f"\nPaired differences, with {SAMPLE_COUNT} samples of {SAMPLE_SIZE} cells "
        "for each split.\n"
    )
    print_interval_table(splits)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
