"""The hyperparameters of a learner, which are called settings, and their search grids."""

from collections.abc import Mapping
from typing import NamedTuple

type Settings = Mapping[str, float]
type SearchSpace = dict[str, SettingSpec]  # in the order in which the settings are searched


class SettingSpec(NamedTuple):
    """The values that one setting can take.

    Attributes:
        initial: The default value, at which the search starts.
        grid: The values to search, in ascending order and including `initial`. If it is empty, the
            setting is not searched.
        minimum, maximum: The inclusive bounds of a value that the user fixes.
        is_integer: Whether the setting is a count, such as the number of factors.
    """

    initial: float
    grid: tuple[float, ...] = ()
    minimum: float = 1e-9
    maximum: float = 1e9
    is_integer: bool = False

    def is_valid(self, value: object) -> bool:
        """Whether the user may fix the setting at `value`."""
        if not isinstance(value, int | float) or not self.minimum <= value <= self.maximum:
            return False
        return not self.is_integer or value % 1 == 0


def create_geometric_spec(center: float, ratio: float, step_count: int = 8) -> SettingSpec:
    """Create a setting whose grid is a geometric sequence, rounded to two significant digits.

    Args:
        center: The middle of the grid. Its rounded value is the initial value.
        ratio: The ratio of consecutive grid values.
        step_count: The number of grid values on each side of `center`.
    """
    exponents = range(-step_count, step_count + 1)
    grid = tuple(float(f"{center * ratio**exponent:.2g}") for exponent in exponents)
    return SettingSpec(grid[step_count], grid)


def create_integer_spec(initial: int, grid: tuple[int, ...] = ()) -> SettingSpec:
    """Create a setting for a positive count that starts at `initial` and is searched on `grid`."""
    return SettingSpec(initial, grid, minimum=1, maximum=1000, is_integer=True)
