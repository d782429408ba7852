import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn import config_context
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.utils.estimator_checks import parametrize_with_checks

from outfold import CountVectorizerWrapper, NumericalEncoder, NumImputer, PassThrough


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "colour": ["red", "blue", None, "red"],
            "size": [1.0, np.nan, np.inf, 5.0],
            "sold": [True, False, True, True],
            "count": [1, 2, 3, 10],
            "grade": pd.Categorical([2, 1, 2, 2]),
            "review": ["it was a very good fit indeed", None, "far too small for me to wear", ""],
        },
        index=[9, 7, 7, 1],
    ).assign(review=lambda table: table["review"].replace("", "we all like it a lot here"))


@parametrize_with_checks(
    # By characters, since the checks' tables hold single digits, which are not words.
    [PassThrough(), NumericalEncoder(), NumImputer(), CountVectorizerWrapper(analyzer="char")]
)
def test_common_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("wanted", "names"),
    [
        ("CAT", ["colour", "sold", "grade"]),
        ("NUM", ["size", "count"]),
        ("TEXT", ["review"]),
        ("size", ["size"]),
        (["count", "colour"], ["count", "colour"]),
        ([-1, 0], ["review", "colour"]),
    ],
)
def test_columns_by_kind_name_and_position(frame, wanted, names):
    chooser = PassThrough(wanted)
    assert_frame_equal(chooser.fit_transform(frame), frame[names])
    assert list(chooser.get_feature_names_out()) == names


def test_pass_through_returns_its_input(frame):
    for X in (sparse.eye(3, format="csr"), np.eye(3), ["a text", "another"]):
        assert PassThrough().fit_transform(X) is X
    assert_frame_equal(PassThrough().fit(frame).transform(frame.iloc[:, ::-1]), frame)


def test_the_encoder_keeps_the_other_columns_by_default(frame):
    out = NumericalEncoder().fit_transform(frame)
    assert_frame_equal(out.iloc[:, :3], frame[["size", "count", "review"]])
    dummies = pd.get_dummies(
        frame[["colour", "sold", "grade"]]
        .astype(object)
        .map(lambda cell: "__null__" if pd.isna(cell) else str(cell)),
        prefix_sep="__",
        dtype=float,
    )
    assert_frame_equal(out.iloc[:, 3:], dummies)


def test_named_columns_alone_are_returned_and_numbers_stay_numbers(frame):
    out = NumericalEncoder(["count", "sold"]).fit_transform(frame)
    assert list(out) == ["count", "sold__False", "sold__True"]
    assert_array_equal(out["count"], frame["count"])


def test_patterns_and_keeping_columns(frame):
    keeping = {"drop_used_columns": False, "drop_unused_columns": False}
    out = NumericalEncoder(["^so"], regex_match=True, **keeping).fit_transform(frame)
    assert list(out) == [*frame, "sold__False", "sold__True"]


@pytest.mark.parametrize(
    ("n_common", "n_rare", "n_columns", "pooled"),
    [(10, 10, 20, False), (11, 10, 12, True), (100, 0, 100, False), (150, 0, 100, True)],
)
def test_rare_and_surplus_levels_are_pooled(n_common, n_rare, n_columns, pooled):
    levels = [f"c{n}" for n in range(n_common)] * 10 + [f"r{n}" for n in range(n_rare)] * 9
    encoder = NumericalEncoder()
    out = encoder.fit_transform(pd.DataFrame({"a": levels}))
    assert (out.shape[1], "a____default__" in out) == (n_columns, pooled)
    assert (out.sum(axis=1) == 1).all()
    assert encoder.transform(pd.DataFrame({"a": ["new", None]})).to_numpy().sum() == 2 * pooled


def test_codes():
    encoder = NumericalEncoder(encoding_type="num").fit(pd.DataFrame({"a": ["y", "x", "z"]}))
    out = encoder.transform(pd.DataFrame({"a": ["z", "x", "new", None]}))
    assert out["a"].tolist() == [2, 0, -1, -1]


def test_level_names_suit_the_boosters():
    out = NumericalEncoder().fit_transform(pd.DataFrame({"a": ["<1", "[1", "b:c"]}))
    assert list(out) == ["a___1", "a___1_2", "a__b_c"]


@pytest.mark.parametrize(("strategy", "filled"), [("mean", 4), ("median", 2), ("fix", -1)])
def test_the_imputer_fills_gaps_and_infinities(strategy, filled):
    X = pd.DataFrame({"a": [1, 2, 9, np.nan, -np.inf], "b": range(5), "c": [None] * 5})
    before = X.copy()
    out = NumImputer(strategy, fix_value=-1).fit_transform(X)
    assert list(out) == ["a", "b", "c", "a_isnull", "c_isnull"]
    assert out["a"].tolist() == [1, 2, 9, filled, filled]
    assert out["a_isnull"].tolist() == [0, 0, 0, 1, 1]
    assert np.isfinite(out.to_numpy()).all()
    assert_frame_equal(X, before)
    assert list(NumImputer(add_is_null=False).fit_transform(X)) == ["a", "b", "c"]


def test_the_imputer_keeps_sparse_input_sparse():
    X = sparse.csr_matrix([[0, 1], [np.inf, 0], [4, 0]])
    assert_allclose(NumImputer().fit_transform(X).toarray(), [[0, 1, 0], [2, 0, 1], [4, 0, 0]])
    assert np.isinf(X.data).any()


@pytest.mark.parametrize(("tfidf", "oracle"), [(False, CountVectorizer), (True, TfidfVectorizer)])
def test_a_vocabulary_for_each_column(frame, tfidf, oracle):
    columns = ["review", "colour"]
    bag = CountVectorizerWrapper(ngram_range=2, tfidf=tfidf, columns_to_use=columns)
    out, blocks, names = bag.fit_transform(frame), [], []
    for column in columns:
        vectorizer = oracle(ngram_range=(1, 2))
        blocks.append(vectorizer.fit_transform(frame[column].fillna("")).toarray())
        names += [f"{column}__BAG__{token}" for token in vectorizer.get_feature_names_out()]
    assert_allclose(out.toarray(), np.hstack(blocks))
    assert list(bag.get_feature_names_out()) == names


def test_texts_need_no_table():
    for texts in (["red hat", None], pd.Series(["red hat", None]), pl.Series(["red hat", None])):
        assert CountVectorizerWrapper().fit_transform(texts).toarray().tolist() == [[1, 1], [0, 0]]


def test_a_row_alone_is_converted_as_in_a_batch(frame):
    frame = frame.drop(columns="review")
    encoder, imputer = NumericalEncoder(), NumImputer()
    batch = imputer.fit_transform(encoder.fit_transform(frame))
    for position, record in enumerate(frame.to_dict("records")):
        row = pd.DataFrame([{key: None if pd.isna(v) else v for key, v in record.items()}])
        assert_allclose(imputer.transform(encoder.transform(row)), batch.iloc[[position]])


def test_the_container_is_kept():
    X = {"a": ["x", "y", None], "b": [1.0, None, 3.0]}
    expected = [[1, 0, 1, 0, 0], [2, 0, 0, 1, 1], [3, 1, 0, 0, 0]]
    for table in (pl.DataFrame(X), pd.DataFrame(X), pd.DataFrame(X).to_numpy()):
        out = NumImputer().fit_transform(NumericalEncoder().fit_transform(table))
        assert type(out) is type(table)
        assert_allclose(np.asarray(out), expected)
    with config_context(transform_output="pandas"):
        out = NumImputer().fit_transform(NumericalEncoder().fit_transform(table))
    assert list(out) == ["x1", "x0____null__", "x0__x", "x0__y", "x1_isnull"]
    assert_allclose(out, expected)


@pytest.mark.parametrize(
    ("transformer", "message"),
    [
        (NumImputer(), "'colour' does not hold numbers.*NumericalEncoder"),
        (NumImputer("mode", columns_to_use="NUM"), "strategy must be"),
        (NumImputer(columns_to_use=["sise"]), "no column 'sise'. Did you mean 'size'"),
        (NumImputer(columns_to_use=[6]), "position 6"),
        (NumImputer(columns_to_use=["^x"], regex_match=True), "No column matches"),
        (NumImputer(columns_to_use=[]), "matches no column"),
        (NumericalEncoder(encoding_type="hot"), "encoding_type must be"),
        (CountVectorizerWrapper(columns_to_use=["grade"]), "'grade' gives no vocabulary"),
    ],
)
def test_refusals(frame, transformer, message):
    with pytest.raises(ValueError, match=message):
        transformer.fit(frame)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_new_level_of_a_category_is_not_a_gap(dtype):
    X = pd.DataFrame({"a": ["red hat", "blue hat", None]}, dtype="category")
    new = pd.DataFrame({"a": ["red", None, "red hat"]}, dtype=dtype)
    assert NumericalEncoder(encoding_type="num").fit(X).transform(new)["a"].tolist() == [-1, 0, 2]
    counts = CountVectorizerWrapper().fit(X).transform(new)
    assert counts.toarray().tolist() == [[0, 0, 1], [0, 0, 0], [0, 1, 1]]
    passed = PassThrough().fit(X).transform(new)["a"]
    assert passed.cat.categories.tolist() == ["blue hat", "red hat", "red"]
    assert passed.cat.codes.tolist() == [2, -1, 1]


def test_booleans_that_come_back_as_numbers_keep_their_levels():
    encoder = NumericalEncoder().fit(pd.DataFrame({"a": [True, False]}))
    out = encoder.transform(pd.DataFrame({"a": [1.0, 0.0, np.nan]}))
    assert out[["a__False", "a__True"]].to_numpy().tolist() == [[0, 1], [1, 0], [0, 0]]
