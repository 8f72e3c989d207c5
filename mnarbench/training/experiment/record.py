"""The measurements of an experiment, as they are stored and as its report reads them."""

import msgspec

from mnarbench.training.records import TrainingRecord


class ExperimentRecord(msgspec.Struct):
    """Everything that the report of an experiment shows.

    Attributes:
        name: The stem of the experiment file, from which the LaTeX labels are made.
        datasets: The training of each data set, by its label.
        published_datasets: The labels of those that are shown with the published results.
        training_time: Whether the table shows the time of a fit.
    """

    name: str
    datasets: dict[str, TrainingRecord]
    published_datasets: list[str]
    training_time: bool

    @property
    def input_paths(self) -> list[str]:
        """The files that the experiment read."""
        paths = (path for record in self.datasets.values() for path in record.input_paths)
        return list(dict.fromkeys(paths))
