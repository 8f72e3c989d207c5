"""The tables that `mnarbench list` and `mnarbench simulate` print."""

from mnarbench._utils.config import TaggedConfig, to_json_compatible
from mnarbench.benchmark.simulate import Simulation
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from mnarbench.reporting.document import (
    Cell,
    NumberCell,
    Page,
    Table,
    create_count_cell,
    create_number_cell,
    format_estimator_name,
    format_setting,
)
from mnarbench.study.loading import list_shipped_studies, load_study
from mnarbench.study.schema import Study

_SYMBOLS_NOTE = "o: observed; e: error; ê: imputed error; w = 1/p̂; N: all cells; †: an oracle."


def build_study_listing(source: str | None) -> Page:
    """List the shipped studies, the scenarios of one study, and the built-in estimators.

    Args:
        source: The name or the path of the study. None selects the default study.
    """
    study = load_study(source).study
    tables = [_build_study_table(), _build_scenario_table(study), _build_estimator_table()]
    return Page("mnarbench", tables)


def build_distribution_page(simulation: Simulation) -> Page:
    """Tabulate the frequency of each rating of `simulation`, in all and in the observed cells."""
    rating_shares = simulation.compute_rating_shares()
    user_count, item_count = simulation.shape
    observed_count = sum(share.cells * share.propensity for share in rating_shares)
    caption = (
        f"The true and the observed rating distribution of {simulation.study.name}: "
        f"{user_count:,} users × {item_count:,} items, of which a mask observes "
        f"{observed_count:,.0f} cells on average."
    )
    header = ["Rating", "Cells", "Propensity", "True %", "Observed %"]
    rows: list[list[Cell]] = [
        [
            NumberCell(f"{share.rating:g}"),
            create_count_cell(share.cells),
            create_number_cell(share.propensity, 6),
            create_number_cell(100 * share.true_share, 1),
            create_number_cell(100 * share.observed_share, 1),
        ]
        for share in rating_shares
    ]
    return Page("mnarbench", [Table(caption, header, rows)])


def _build_study_table() -> Table:
    rows: list[list[Cell]] = [
        [name, load_study(name).study.description] for name in list_shipped_studies()
    ]
    return Table("Studies, for --study:", ["Name", "Description"], rows)


def _build_scenario_table(study: Study) -> Table:
    rows: list[list[Cell]] = [
        [name, model.get_kind(), _format_parameters(model)]
        for name, model in study.scenarios.items()
    ]
    return Table(f"Scenarios of {study.name}, for --scenario:", ["Name", "Kind", "Settings"], rows)


def _build_estimator_table() -> Table:
    rows: list[list[Cell]] = []
    for name, estimator_class in ESTIMATORS.items():
        label = format_estimator_name(name, estimator_class.reads_truth)
        default_parameters = _format_parameters(estimator_class())
        definition, _, _ = str(estimator_class.__doc__).partition("\n")
        rows.append([label, default_parameters, definition])
    header = ["Name", "Default", "Definition"]
    return Table("Estimators, for --estimator:", header, rows, [_SYMBOLS_NOTE])


def _format_parameters(config: TaggedConfig) -> str:
    """Return "key=value" for each parameter of `config` that is set."""
    return ", ".join(
        f"{key}={format_setting(value)}"
        for key, value in to_json_compatible(config).items()
        if key != "kind" and value is not None
    )
