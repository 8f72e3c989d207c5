"""The same log from each kind of source, stacked models, and the location in each error."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse

from mnarbench import InputError
from tests.support.readers import (
    CLEAN_CSV,
    EXPECTED_IPS,
    FRAME,
    HEADER,
    MATRIX,
    RATINGS,
    RATINGS_BY_PAIR,
    USER,
    estimate_ips,
    format_log,
    format_matrix,
    index_by_pair,
    load_dataset,
    load_ratings,
    write_file,
)

LAYOUTS = {
    "coat.ascii": format_matrix(RATINGS),
    "coat-crlf.txt": format_matrix(RATINGS, line_end=" \r\n"),
    "yahoo.txt": format_log("{u}\t{i}\t{r:g}", 1),
    "yahoo.csv": format_log("{u},{i},{r}"),
    "u.data": format_log("{u}\t{i}\t{r:g}\t88125094{n}", 1),
    "ratings.dat": format_log("{u}::{i}::{r:g}::97830076{n}", 1),
    "ratings.csv": format_log("{u},{i},{r},96498270{n}", 1, "userId,movieId,rating,timestamp"),
    "ml.inter": format_log("{u}\t{i}\t{r}", 1, "user_id:token\titem_id:token\trating:float"),
    "kuairec.csv": format_log(
        "{u},{i},4381,,{r}", 0, "user_id,video_id,play_duration,time,watch_ratio"
    ),
    "aligned.txt": format_log("  {u}   {i}\t {r}  "),
    "savetxt.txt": format_log("{u} {i} {r}", 0, "# user item rating"),
    "floats.txt": format_log("{u:.18e} {i:.18e} {r:.18e}"),
    "trailing.data": format_log("{u}\t{i}\t{r:g}\t88125094{n}\t", 1),
    "r.txt": format_log('"r{n}" {u} {i} {r}', 0, '"user" "item" "rating"'),
    "nameless.csv": format_log("{u},{i},{r}", 0, "0,1,2"),
    "nameless-index.csv": format_log("{n},{u},{i},{r:g}", 0, ",0,1,2"),
    "nameless-matrix.csv": pd.DataFrame(RATINGS).to_csv(index=False),
    "r-matrix.csv": pd.DataFrame(RATINGS, columns=[f"V{i + 1}" for i in range(6)]).to_csv(),
    "pivot.csv": pd.DataFrame(RATINGS).replace(0, np.nan).rename_axis("user").to_csv(),
    "trailing-matrix.csv": format_matrix(RATINGS, ",", ",\n"),
    "exponents.txt": format_log("{u:.1E}\t{i:.1E}\t{r:.1E}").replace("E+0", "E"),
    "gaps.csv": format_matrix(RATINGS, ",").replace("0", ""),
}


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_text_layouts_give_the_same_estimate(name, suffix):
    assert estimate_ips(write_file(LAYOUTS[name], name + suffix)) == approx(EXPECTED_IPS)


def replace_line(line_number, text):
    """`CLEAN_CSV` with an empty second line, and with `text` on the line `line_number`."""
    lines = CLEAN_CSV.replace("\n", "\n\n", 1).split("\n")
    lines[line_number - 1] = text
    return "\n".join(lines)


def format_case_id(value):
    is_message = isinstance(value, str) and "\n" not in value
    return value[-30:] if is_message else ""


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            replace_line(5, "u0,000,2,1,.5"),
            "line 5: user 'u0', item '000' already has a row, at line 3",
        ),
        (replace_line(5, "u9,009,five,1,.5"), "line 5: the rating 'five' is not a number"),
        (replace_line(5, "u9,009,,1,.5"), "line 5: the rating of user 'u9', item '009' is missing"),
        (replace_line(5, "u9,009,inf,1,.5"), "line 5: the rating .* is inf, which is too large"),
        (replace_line(5, "u9,009,3,NaN,.5"), "line 5: the column prediction has no prediction"),
        (replace_line(5, "u9,009,3,1,0"), "line 5: the propensity .* is 0"),
        (replace_line(5, "u9,009,3,1,1.5"), "line 5: the propensity .* is 1.5"),
        (replace_line(5, 'u9,009,"3,5",1,.5'), "line 5: the ',' in the rating '3,5' could"),
        (replace_line(5, ",009,3,1,.5"), "line 5: the user is missing"),
        (replace_line(5, "u9,009,3,5,1,.5"), "line 5: 6 fields, not 5"),
        (replace_line(5, "u9,009,3"), "line 5: 3 fields, not 5"),
        (replace_line(5, 'u9,009,3,1,".5'), "line 5: the propensity '\".5' is not a number"),
        (replace_line(5, 'u9,"009,3,1'), "line 5: 4 fields, not 5"),
        (replace_line(5, HEADER), "line 5: the rating 'rating' is not a number"),
        (replace_line(5, "é,009,3,1,.5").encode("latin-1"), "line 5: this is not UTF-8"),
        (CLEAN_CSV + "Total,9,28,20,1", "'Total' looks like a total"),
        (CLEAN_CSV.encode("utf-16"), "line 1: this is not UTF-8"),
        (CLEAN_CSV.replace("user", "who"), "which column is the user.*`user_column`"),
        (CLEAN_CSV.replace("prediction", "user_id"), "both 'user' and 'user_id'"),
        (HEADER + "\n", "a header but no rows"),
        ("", "is empty"),
        ("0,1,2\n3,1,4\n1,1,5\n", "line 1: this could be a rating, or the numbers"),
        (format_log("4{n}7,{u},{i},{r}"), "no header, and its 4 columns"),
        (format_log("{u},{i},170000000{n}", 0, "user,item,when"), "which column is the rating"),
        (format_matrix(RATINGS).replace("0", "-1"), "62% of its cells are -1"),
        (format_matrix(RATINGS).replace("2", "nan"), "line 2, column 5: .* but 15 are 0"),
        ("0,0,5,9\n" + format_log("{u},{i},{r}"), "line 1: 4 fields, not 3"),
        (format_log("{n},{u},{i},{r}"), "no header, and its 4 columns"),
        (format_log("{u},{i},{r},{f},{p}"), "no header, and its 5 columns"),
    ],
    ids=format_case_id,
)
def test_error_names_the_file_and_line(content, message):
    with pytest.raises(InputError, match=f"log.csv.*{message}"):
        estimate_ips(write_file(content), None, None)


def create_stacked_log(**extra_columns):
    """`FRAME` once for each of two models, in random order."""
    model_frames = [
        FRAME.assign(prediction=FRAME.rating + shift, model=model)
        for model, shift in (("up", 1), ("dn", -1))
    ]
    return pd.concat(model_frames).sample(frac=1, random_state=0).assign(**extra_columns)


@pytest.mark.parametrize("repeats", ["error", "mean"])
def test_models_stacked_in_one_table(repeats):
    renamed = create_stacked_log().rename(columns={"model": "variant"})
    for dataset in (
        load_dataset(write_file(create_stacked_log(propensity=0.5).to_csv()), repeats=repeats),
        load_dataset(FRAME, write_file(create_stacked_log().to_csv()), repeats=repeats),
        load_dataset(renamed, repeats=repeats, model_column="variant"),
    ):
        assert index_by_pair(dataset.log) == RATINGS_BY_PAIR and len(dataset.predictions) == 2
        assert "were replaced" not in dataset.log.layout
        for model, shift in ("up", 1), ("dn", -1):
            assert (dataset.predictions[model].logged == dataset.log.values + shift).all()
    with pytest.raises(InputError, match="`model_column`"):
        load_dataset(renamed)
    with pytest.raises(InputError, match="no file has several models in a column 'varaint'"):
        load_dataset(renamed, repeats="mean", model_column="varaint")


def test_stacked_models_must_share_one_log():
    for column in "rating", "propensity":
        log = create_stacked_log()
        log[column] = log.prediction.to_numpy() / 7 + 0.1
        with pytest.raises(InputError, match="already has a row"):
            load_dataset(log)
    served = FRAME.assign(prediction=3, model=np.where(USER % 2, "a", "b"))
    assert load_ratings(served) == RATINGS_BY_PAIR and list(load_dataset(served).predictions) == [
        "prediction"
    ]


def test_empty_sparse_predictions_are_rejected():
    with pytest.raises(InputError, match="has no values"):
        load_dataset(FRAME, sparse.csr_array(MATRIX.shape))
