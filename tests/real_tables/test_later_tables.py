"""A table that was retyped on its way gives the same predictions, or names the column."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import QUICK, noisy_frame, rmse
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge

from outfold import (
    AutoStackClassifier,
    AutoStackRegressor,
    GraphPipeline,
    StackerRegressor,
    StackSearchRegressor,
    drift,
    evaluate,
    load,
    read_table,
    save,
    write_report,
)


def clock(spans):
    return [
        f"{s // 3600:02}:{s // 60 % 60:02}:{s % 60:02}"
        for s in spans.dt.total_seconds().astype(int)
    ]


def clean_table(seed, n_rows=300):
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2023") + pd.to_timedelta(rng.integers(0, 365, n_rows), "D")
    moments = pd.Series(days + pd.to_timedelta(rng.integers(4, 23, n_rows), "h"))
    X = pd.DataFrame(
        {
            "zip": rng.choice(["02134", "00501", "10001"], n_rows),
            "code": rng.choice(["7", "12", "250.10"], n_rows),
            "answer": rng.choice(["Yes", "No"], n_rows),
            "flag": rng.random(n_rows) < 0.5,
            "day": days.strftime("%d/%m/%Y"),
            "zoned": moments.dt.tz_localize("America/New_York"),
            "naive": moments,
            "took": pd.to_timedelta(rng.integers(1, 3000, n_rows), "min"),
            "amount": [f"{value:.3f}".replace(".", ",") for value in rng.uniform(0, 3, n_rows)],
        }
    )
    y = sum(pd.factorize(X[name], sort=True)[0] for name in ("zip", "code", "answer", "flag"))
    return X, y + days.month / 4 + moments.dt.hour / 6 + X["took"] / pd.Timedelta("20h")


SAME = [
    ("zip", lambda c: c.astype(int)),
    ("zip", lambda c: c.astype(float)),
    ("zip", lambda c: c.astype(float).astype(str)),
    ("zip", lambda c: c.astype(int).astype("category")),
    ("code", lambda c: c.astype(float)),
    ("answer", lambda c: c == "Yes"),
    ("answer", lambda c: (c == "Yes").astype(int)),
    ("answer", lambda c: c.str.upper() + " "),
    ("flag", lambda c: c.map({True: "yes", False: "no"})),
    ("flag", lambda c: c.astype(float)),
    ("day", lambda c: pd.to_datetime(c, dayfirst=True)),
    ("zoned", lambda c: c.dt.tz_convert("Asia/Tokyo")),
    ("zoned", lambda c: c.astype(str)),
    ("naive", lambda c: c.astype(str)),
    ("took", lambda c: c.astype(str)),
    ("took", clock),
    ("took", lambda c: [f"{m // 60}h {m % 60}m" for m in c // pd.Timedelta("1min")]),
    ("took", lambda c: c.map(pd.Timedelta.isoformat)),
    ("took", lambda c: c.map(lambda span: str(span.to_pytimedelta()))),
    ("took", lambda c: c.astype(pd.ArrowDtype(pa.duration("ms")))),
    ("took", lambda c: c.astype(object)),
    ("amount", lambda c: c.str.replace(",", ".").astype(float)),
]
REFUSED = [
    ("day", lambda c: pd.to_datetime(c, dayfirst=True).dt.strftime("%m/%d/%Y"), "month first"),
    ("zoned", lambda c: c.dt.tz_localize(None), "zone"),
    ("zoned", lambda c: c.dt.tz_localize(None).astype(str), "zone"),
    ("naive", lambda c: c.dt.tz_localize("Europe/Paris"), "zone"),
    ("naive", lambda c: c.astype(str) + "+02:00", "zone"),
    ("naive", lambda c: c.astype("int64"), "cannot be read"),
    ("took", lambda c: c.dt.days, "unit"),
    ("zip", lambda c: c == "02134", "booleans"),
    ("amount", lambda c: c.str.replace(",", "."), "decimal point"),
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m"
    save(AutoStackRegressor(**QUICK).fit(*clean_table(0)), path)
    return load(path)


@pytest.mark.parametrize(("name", "change"), SAME)
def test_a_retyped_column_gives_the_same_predictions_in_any_batch(model, name, change):
    X = clean_table(1, 40)[0]
    later = X.assign(**{name: change(X[name])})
    for rows in (slice(None), slice(16), slice(1)):
        assert_allclose(model.predict(later[rows]), model.predict(X)[rows], rtol=1e-9)


@pytest.mark.parametrize(("name", "change", "cause"), REFUSED)
def test_a_column_whose_meaning_is_in_doubt_is_refused(model, name, change, cause):
    X = clean_table(1, 40)[0]
    for rows in (slice(None), slice(16)):
        with pytest.raises(ValueError, match=f"'{name}'.*{cause}"):
            model.predict(X.assign(**{name: change(X[name])})[rows])


@pytest.mark.parametrize("seed", range(25))
def test_a_spoiled_table_gives_the_same_predictions_or_a_named_refusal(model, seed, tmp_path):
    rng, X = np.random.default_rng(seed), clean_table(seed + 1, 60)[0]
    changes = [*SAME, *(each[:2] for each in REFUSED)]
    chosen = dict(changes[at] for at in rng.choice(len(changes), 3))
    later = X.assign(**{name: change(X[name]) for name, change in chosen.items()})
    later = later[rng.permutation(later.columns)]
    try:
        if seed % 2:  # By way of two exports that were joined.
            parts = (part.to_csv(index=False) for part in (later[:25], later[25:]))
            (tmp_path / "t.csv").write_text("".join(parts))
            later = read_table(tmp_path / "t.csv", decimal=None if "amount" in chosen else ",")
        predicted = model.predict(later)
    except ValueError as error:
        assert any(repr(name) in str(error) for name in chosen)
    else:
        assert_allclose(predicted, model.predict(X), rtol=1e-9)


def test_codes_that_retyping_has_merged_or_rounded_are_refused():
    for codes in (["01", "1", "2"], [str(2**60 + n) for n in range(3)]):
        X = pd.DataFrame({"code": codes * 30})
        model = AutoStackRegressor(**QUICK).fit(X, np.arange(90) % 3)
        with pytest.raises(ValueError, match="'code' has turned into"):
            model.predict(X.astype(float) + 1024 * (len(codes[0]) > 2))


@pytest.mark.parametrize(
    "spell",
    [
        lambda s: f"{s // 3600:02}:{s // 60 % 60:02}:{s % 60:02}",
        lambda s: f"{s // 3600}:{s // 60 % 60:02}",
        lambda s: f"{s // 3600} hrs {s // 60 % 60} mins",
        lambda s: (pd.Timestamp("2020") + pd.Timedelta(s, "s")).time(),
        lambda s: f"{pd.Timestamp('2020') + pd.Timedelta(s, 's'):%I:%M %p}",
    ],
)
def test_durations_and_times_of_day_are_numbers(spell):
    (X, y), seconds = noisy_frame(400, 0), np.random.default_rng(1).integers(0, 86_000, 400)
    X["took"] = [spell(int(each)) for each in seconds]
    model = AutoStackRegressor(**QUICK).fit(X, y + seconds / 4000)
    assert model.column_kinds_["took"] == "number" and -model.score_ < 1.4


@pytest.mark.parametrize(
    ("good", "bad", "filler"),
    [
        ("很好", "太差", "这个商品我们昨天收到了包装和说明"),
        ("うれしい", "ひどい", "あかさたなはまやらわをんコトバ"),
    ],
)
def test_text_without_spaces_is_used(good, bad, filler):
    rng = np.random.default_rng(0)
    y = rng.random(500) < 0.5
    noise = ["".join(letters) for letters in rng.choice(list(filler), (500, 10))]
    X = pd.DataFrame(
        {"review": [n[:5] + (good if k else bad) + n[5:] for n, k in zip(noise, y, strict=True)]}
    )
    assert AutoStackClassifier(**QUICK).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.95


@pytest.mark.parametrize("learner", ["linear", "lightgbm_derived", "kernel_ridge"])
def test_magnitudes_and_one_stray_zero_change_little(learner):
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    X = X[["bmi", "s5", "bp"]]

    def error(bmi):
        model, table = AutoStackRegressor(**QUICK | {"learners": [learner]}), X.assign(bmi=bmi)
        return rmse(model.fit(table[:300], y[:300]), table[300:], y[300:])

    stamps = (1.7e9 + X["bmi"] * 1000).where(X.index != 0, 0)
    for bmi in (X["bmi"] * 1e38, X["bmi"] * 1e-38, X["bmi"] * 1e200, stamps):
        assert error(bmi) == pytest.approx(error(X["bmi"]), rel=0.04)


@pytest.mark.parametrize(
    "model",
    [
        AutoStackRegressor(**QUICK),
        StackerRegressor([Ridge()]),
        StackSearchRegressor([Ridge()], n_jobs=1),
        GraphPipeline({"ridge": Ridge()}),
    ],
)
def test_an_index_in_another_order_is_refused(model):
    X, y = noisy_frame(100, 0)
    shuffled = pd.Series(y).sample(frac=1, random_state=0)
    for name in ("y", "sample_weight", "groups"):
        with pytest.raises(ValueError, match=rf"index of {name}.*\.loc\[X.index\]"):
            model.fit(X, **{"y": y, name: shuffled.abs()})
    model.fit(X, shuffled.set_axis(shuffled.index + 1000))  # Other labels say nothing of order.
    with pytest.raises(ValueError, match="index of y"):
        evaluate(model, X, shuffled)


@pytest.mark.parametrize("model", [AutoStackRegressor(**QUICK), StackerRegressor([Ridge()])])
def test_predict_warns_once_of_a_column_that_matters_and_is_wholly_out_of_range(model):
    X, y = noisy_frame(500, 0)
    X = X + 10
    model.fit(X, y)
    for rows in (1, 500):
        with pytest.warns(UserWarning, match="'a'") as said:
            model.predict(X.assign(a=X["a"] * 100)[:rows])
        assert len(said) == 1
    model.predict(X.assign(f=X["f"] * 100))  # Any warning here would fail the test.


def test_drift_measures_each_kind_of_change(model, tmp_path):
    from scipy.stats import ks_2samp

    (X, _), (later, y) = clean_table(0), clean_table(1, 400)
    assert drift(model, X).drop(columns="kind").max(axis=None) == pytest.approx(0, abs=1e-9)
    later["took"] *= 2
    later.loc[:99, "zip"] = "99999"
    later.loc[:39, "day"] = None
    found = drift(model, later)
    assert found.index[:2].tolist() == ["took", "zip"] and len(found) == X.shape[1]
    assert found.loc["took", "shift"] == pytest.approx(
        ks_2samp(X["took"], later["took"])[0], abs=0.03
    )
    outside = ~later["took"].between(X["took"].min(), X["took"].max())
    assert found.loc["took", "out_of_range"] == outside.mean()
    assert (found.loc["zip", "unseen"], found.loc["day", "new_missing"]) == (0.25, 0.1)
    write_report(model, tmp_path / "r.html", later, y)
    assert "differ from the training rows" in (tmp_path / "r.html").read_text("utf-8")
    with pytest.raises(ValueError, match="no column 'zip'"):
        drift(model, later.drop(columns="zip"))


def test_a_short_budget_reads_the_most_promising_columns_and_the_start_of_each_text():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(["AA", "AB", "BB"], (200, 400))).add_prefix("c")
    X["notes"] = [" ".join(words) for words in rng.choice(["some", "long", "words"], (200, 900))]
    model = AutoStackRegressor(0.1, n_jobs=1).fit(X, 3 * (X["c399"] == "AA") + rng.normal(size=200))
    assert len(model.left_out_) == 101 and {"c399", "notes"} <= model.column_kinds_.keys()
    assert "characters of each text" in model.notes_[0] and "101 least promising" in model.notes_[1]


def test_minutes_that_would_pass_for_hours_or_seconds_are_refused():
    minutes = pd.Series(np.arange(300) % 40 + 20)
    for trained, later in (
        (minutes.map("{}:00".format), pd.Series(["45:00", "59:30", "1:02:10"])),
        (pd.to_timedelta(minutes, "min"), pd.Series(["45:00"])),
        (minutes, pd.to_timedelta(minutes, "min")),
    ):
        model = AutoStackRegressor(**QUICK).fit(trained.to_frame("took"), minutes)
        with pytest.raises(ValueError, match="'took'"):
            model.predict(later.to_frame("took"))
