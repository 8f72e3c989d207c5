"""Generating unique names for the rows of a table."""

import itertools
from collections.abc import Iterator


def iter_name_variants(name: str, qualifier: str | None = None) -> Iterator[str]:
    """Yield `name` and then infinitely many variants, of which a caller takes the first unused one.

    They are "name (2)", "name (3)", …, or with a `qualifier` "name (file)", "name (file, 2)", ….
    """
    yield name
    prefix = ""
    if qualifier is not None:
        yield f"{name} ({qualifier})"
        prefix = f"{qualifier}, "
    for number in itertools.count(2):
        yield f"{name} ({prefix}{number})"
