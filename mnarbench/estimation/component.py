"""The attributes that propensity models, imputation models and estimators declare."""

from typing import Any, ClassVar

from mnarbench._utils.config import TaggedConfig
from mnarbench.estimation.rows import Detail


class Component(TaggedConfig, frozen=True):
    """A stage of the pipeline.

    Attributes:
        required_detail: The default is always correct. A lower level allows faster trials.
        has_limit: Whether it has a large-sample limit, computed by fitting with p in place of o.
        reads_truth: Whether it reads unobserved ratings, which makes it an oracle.
    """

    required_detail: ClassVar[Detail] = Detail.IDS
    has_limit: ClassVar[bool] = False
    reads_truth: ClassVar[bool] = False


class ExtensibleComponent(Component, frozen=True, kw_only=True):
    """A stage whose result a user's function can correct or replace.

    Attributes:
        function: The function, as FILE.py:NAME.
        parameters: Its keyword arguments.
    """

    function: str | None = None
    parameters: dict[str, Any] | None = None
