"""Selecting the population: the users × items that the estimates describe."""

from collections.abc import Sequence

from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.evaluation.sources import FactorSource, ModelSource
from mnarbench.io.dataset import Dataset
from mnarbench.io.factors import Factors
from mnarbench.io.interactions import InteractionTable
from mnarbench.io.item_values import ItemTable
from mnarbench.io.population import Population, infer_population


def select_population(
    dataset: Dataset, sources: Sequence[ModelSource], options: EvaluationOptions
) -> Population:
    """Return the cells that the models predict, else those of the propensities, else the log's.

    Args:
        dataset: The log and its propensities.
        sources: The models, with ids.
        options: Supplies the numbers of users and items, if the user stated them.
    """
    stated_shape = (options.user_count, options.item_count)
    complete_tables = [table for source in sources if (table := source.get_complete_table(dataset))]
    if complete_tables:
        return infer_population(dataset.log, complete_tables, *stated_shape)

    factor_models = [source.factors for source in sources if isinstance(source, FactorSource)]
    if factor_models:
        return _unite_ids(factor_models, dataset.log).with_size(*stated_shape, fixed=True)

    if not any(stated_shape) and any(table.is_full for table in dataset.propensity_tables):
        return infer_population(dataset.log, dataset.propensity_tables)

    population = infer_population(dataset.log, [])
    for table in dataset.propensity_tables:
        if isinstance(table, ItemTable):
            population = population.with_added_ids(table.users, table.items)
    for source in sources:
        population = source.extend_population(population, options)
    return population.with_size(*stated_shape)


def _unite_ids(factor_models: Sequence[Factors], log: InteractionTable) -> Population:
    """Return the population of all ids in `factor_models` and `log`."""
    population = Population.from_data(factor_models[0])
    for data in [*factor_models[1:], log]:
        population = population.with_added_ids(data.users, data.items)
    return population
