"""The display names of a user's estimators, in a benchmark and on a log alike."""

from collections.abc import Iterable, Iterator, Mapping

from mnarbench._utils.naming import iter_name_variants


def iter_available_names[E](
    name: str,
    estimator: E,
    file_name: str | None,
    named_estimators: Mapping[str, E],
    reserved_names: Iterable[str],
) -> Iterator[str]:
    """The names that a user's estimator can take, best first.

    Args:
        name: The preferred name. If it is taken, `file_name` and then a number are added.
        estimator: A function, or an estimator with models of its own.
        file_name: Of the function, if it is one.
        named_estimators: The estimators that have a name already.
        reserved_names: Names that it may not take, in any letter case.
    """
    folded_names = {reserved.casefold() for reserved in reserved_names}
    for variant in iter_name_variants(name, file_name):
        is_unused = named_estimators.get(variant, estimator) == estimator
        if is_unused and variant.casefold() not in folded_names:
            yield variant
