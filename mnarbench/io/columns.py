"""Column names: their normal form, the aliases of each role, and look-up in a header.

A role is what a column holds: "user", "item", "rating", "prediction", "propensity", "weight" or
"model". A selector is the name of a column, or its number from 1, as the user specifies it.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from mnarbench.errors import InputError, Message, Parameter, resolve_name
from mnarbench.io.options import ReadOptions
from mnarbench.io.raw_table import RawTable

ID_ROLES = ("user", "item")
NO_VALUE = "pair"  # The value role of a table that lists pairs of a user and an item, and no more.
CLICKS_REMEDY = t" To evaluate on a log of clicks alone, give {Parameter('positives_only', True)}."

_ALIASES = {
    "user": "user users userid useridx userindex uid reviewerid",
    "item": "item items itemid itemidx itemindex iid movieid videoid productid asin",
    "rating": "rating ratings watchratio",
    "prediction": "prediction predictions pred predicted predictedrating",
    "propensity": "propensity propensities pscore propensityscore",
    "weight": "weight weights ipw ipsweight sampleweight inversepropensity",
    "model": "model modelname modelid",
}
# These apply only to a header that has none of the aliases above.
_FALLBACK_ALIASES = {
    "user": "u customer customerid member memberid qid queryid",
    "item": "i movie video product parentasin song songid book bookid isbn businessid docid",
    "rating": "stars overall label score r y rui",
    "prediction": "estimate est yhat score",
    "propensity": "p phat prob probability",
    "weight": "w",
    "model": "algorithm algo method recommender system",
}

# The patterns that end in _NAME or _NAMES match a normalized name.
INDEX_NAME = r"|unnamed\d+|index|indexlevel\d+|row|id"
DATE_NAME = r"(event|review|rating|click)?date"
TIME_NAMES = (  # In order of precedence.
    r"timestamp",
    r".*(timestamp|datetime|unixreviewtime)|ts|timems",
    r".*(updatedat|modifiedat)",
    r"(event|review|rating|click|unix)?time|.*edat",
    DATE_NAME,
)

_WEIGHT_WORD = r"weight(s|ing)?|wg?ts?|importances?|iw|ip[cst]?w"
_WEIGHT_NAME = (
    r"w|ips|.*weights?|importance.*|(density|likelihood|propensity|ips?)ratio"
    r"|(inv|inverse|recip|reciprocal|1|1over|oneover)(p|ps|pscore|prop.*|prob.*)|p.*inv(erse)?"
)

_DISTANCE_WORDS = {"distance", "distances", "dist", "dists", "dissimilarity"}
_REVERSING_WORDS = {"neg", "negative", "negated", "minus", "inv", "inverse"}
_DISTANCE_METRIC = (
    r"l[12]|linf|eucl?|euclid([ei]an)?|manhattan|cityblock|taxicab|chebyshev|minkowski|mahalanobis"
    r"|hamming|levenshtein|haversine|canberra|braycurtis|wasserstein|hellinger"
)
# A metric counts only as the whole name: mf_l2 and knn_euclidean are names of models.
_DISTANCE_NAME = (
    rf".*(dist(ance)?s?|divergence)|(sq|squared|s)?({_DISTANCE_METRIC})(sq|squared|norm|metric)?"
)
_REVERSED_DISTANCE_NAME = (
    rf"(neg(ative|ated)?|minus|inv(erse)?)({_DISTANCE_METRIC}|cos(ine)?)?dist.*"
)


def normalize_column_name(name: str) -> str:
    """Remove from `name` its case, its punctuation and RecBole's type, as in user_id:token."""
    folded_name = unicodedata.normalize("NFC", name).strip().casefold()
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", folded_name)


def _split_words(name: str) -> set[str]:
    """The words of a `name` in snake case or camel case, in lower case."""
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def is_weight_name(name: str) -> bool:
    """Whether a column's `name` implies weights, as ips_weight, importance and 1/p do."""
    if any(re.fullmatch(_WEIGHT_WORD, word) for word in _split_words(name)):
        return True
    return bool(re.fullmatch(_WEIGHT_NAME, normalize_column_name(name)))


def is_distance_name(name: str) -> bool:
    """Whether a column's `name` implies distances: l2_dist and euclidean, but not neg_distance."""
    words = _split_words(name)
    normalized_name = normalize_column_name(name)
    if words & _REVERSING_WORDS or re.fullmatch(_REVERSED_DISTANCE_NAME, normalized_name):
        return False
    return bool(words & _DISTANCE_WORDS or re.fullmatch(_DISTANCE_NAME, normalized_name))


def get_role(column_key: str) -> str:
    """Return the role with which a `column_key` starts: "prediction" for "prediction 'MF'"."""
    return column_key.partition(" ")[0]


def find_columns_by_name(header: Sequence[str], name: str) -> list[int]:
    """Return the indices of `name` in `header` or, if there are none, of its other spellings."""
    if not name:
        return []
    exact_matches = [index for index, field in enumerate(header) if field.strip() == name.strip()]
    return exact_matches or _find_normalized_names(header, [normalize_column_name(name)])


def find_columns_by_alias(
    header: Sequence[str], role: str, use_fallback_aliases: bool = True
) -> list[int]:
    """Return the indices of the columns whose name is an alias of a role.

    Args:
        header: The column names.
        role: The role, such as "rating".
        use_fallback_aliases: Whether to accept less specific aliases, such as "score" and "p".
    """
    indices = _find_normalized_names(header, _ALIASES[role].split())
    if indices or not use_fallback_aliases:
        return indices
    return _find_normalized_names(header, _FALLBACK_ALIASES[role].split())


def _find_normalized_names(header: Sequence[str], normalized_names: Sequence[str]) -> list[int]:
    return [
        index
        for index, name in enumerate(header)
        if normalize_column_name(name) in normalized_names
    ]


def find_prediction_columns(header: Sequence[str]) -> list[int]:
    """Return the indices of the predictions in a log's `header`. "score" could be the rating."""
    return [
        index
        for index in find_columns_by_alias(header, "prediction")
        if normalize_column_name(header[index]) != "score"
    ]


def has_id_columns(fields: Sequence[str], options: ReadOptions, id_roles: Iterable[str]) -> bool:
    """Whether `fields` are a header that names a column for each of `id_roles`.

    A column counts if it has an alias of the role, or the name that `options` selects.
    """
    for role in id_roles:
        if find_columns_by_alias(fields, role):
            continue
        selector = options.get_column_selector(role)
        if selector.isdecimal() or not find_columns_by_name(fields, selector):
            return False
    return True


def find_role_column(table: RawTable, role: str, selector: str, is_binding: bool) -> int | None:
    """Return the index of the column that has a role, or None.

    Args:
        table: The table to search.
        role: The role. Its aliases apply if `selector` matches no column.
        selector: The name or number that the user specified, or "".
        is_binding: Whether `selector` must match. If not, it may describe another file.
    """
    name_matches = find_columns_by_name(table.header, selector)
    candidates = name_matches or find_columns_by_alias(table.header, role)
    if selector and not name_matches:
        if selector.isdecimal() and (is_binding or not candidates):
            return _parse_column_number(table, selector)
        if is_binding:
            resolve_name(selector, table.header, f"column of {table.name}:")
    if len(candidates) > 1:
        first_name, second_name = map(table.describe_column, candidates[:2])
        raise InputError(
            t"{table.name}: both {first_name} and {second_name} could be the {role}. "
            t"{format_selector_remedy(role)}"
        )
    return candidates[0] if candidates else None


def _parse_column_number(table: RawTable, selector: str) -> int:
    """Convert a column number, which counts from 1, to an index."""
    if not 1 <= int(selector) <= table.column_count:
        raise InputError(f"{table.name} has {table.column_count} columns, so no column {selector}")
    return int(selector) - 1


def format_selector_remedy(role: str) -> Message:
    """Return the sentence that says how to select the column of `role`."""
    if role in ("prediction", "propensity", "weight"):
        return "Give its name or number with FILE:COLUMN."
    return t"Give its name or number with {Parameter(f'{role}_column')}."
