import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import cohen_kappa_score, mean_tweedie_deviance

from outfold import load

QUICK = "--time 0.5 --jobs 1"


def predicted(run, arguments):
    return pd.read_csv(io.StringIO(run(f"predict {arguments}").out))


def test_an_actuarys_flags_reach_the_model_and_the_output(run, new):
    flags = "--metric TWEEDIE:1.3 --exposure area --monotone floor=-1 --quantiles 0.1,0.9"
    printed = run(f"fit flats.csv --target rent {flags} --time-column listed --gap 14D {QUICK}").out
    assert "never rises as 'floor' grows" in printed
    assert "more than 14D of 'listed'" in printed
    assert "share under" in printed
    rows = predicted(run, "model.outfold new.csv")
    assert rows.columns[-3:].tolist() == ["quantile_0.1", "quantile_0.9", "prediction"]
    new.assign(area=2 * new["area"]).to_csv("double.csv", index=False)
    doubled = predicted(run, "model.outfold double.csv")
    assert_allclose(doubled["prediction"], 2 * rows["prediction"])
    scores = json.loads(run("evaluate model.outfold new.csv --json").out)["scores"][0]
    assert scores["Tweedie deviance (power 1.3)"] == pytest.approx(
        mean_tweedie_deviance(new["rent"], rows["prediction"], power=1.3)
    )
    facts = json.loads(run("inspect model.outfold --json").out)
    assert [each["quantile"] for each in facts["quantiles"]] == [0.1, 0.9]
    assert len(facts["rules"]) == 3


def test_a_threshold_decides_by_the_positive_class(run):
    rows = predicted(run, "large.outfold sizes.csv --proba --threshold 0.97")
    label = load("large.outfold").pos_label_
    assert (
        (rows["prediction"] == (label == "TRUE")) == (rows[f"probability_{label}"] > 0.97)
    ).all()
    run(f"fit sizes.csv --target large --pos-label false --metric f1 {QUICK}")
    assert "It predicts 'FALSE' where" in run("inspect model.outfold").out


def test_kappa_takes_half_stars_as_classes_in_the_order_of_their_values(run, flats):
    stars = np.array([0.5, 2, 9.5, 10])[pd.qcut(flats["rent"], 4, labels=False)]
    flats.assign(rent=stars).to_csv("stars.csv", index=False)
    assert (
        "kappa is a metric for classes"
        in run(f"fit stars.csv --target rent --metric kappa {QUICK}").err
    )
    decided = predicted(run, "model.outfold stars.csv")["prediction"]
    scores = json.loads(run("evaluate model.outfold stars.csv --json").out)["scores"][0]
    expected = cohen_kappa_score(2 * stars, 2 * decided, weights="quadratic")
    assert scores["quadratic kappa"] == pytest.approx(expected)


@pytest.mark.parametrize("targets", [("rent", "area"), ("large", "lift")])
def test_several_targets_get_a_column_and_a_score_each(run, targets):
    rows = pd.read_csv("sizes.csv")
    rows.assign(**{targets[1]: rows[targets[1]].mask(rows.index < 5)}).to_csv("t.csv", index=False)
    flags = "--target {} --target {}".format(*targets)
    fit = run(f"fit t.csv {flags} --test sizes.csv --report r.html --json {QUICK}")
    facts = json.loads(fit.out)
    assert (facts["target"], facts["rows"], *facts["scores"]) == (list(targets), 395, *targets)
    assert not set(targets) & set(facts["columns"])
    output = predicted(run, "model.outfold sizes.csv")
    assert output.columns[-2:].tolist() == [f"prediction_{name}" for name in targets]
    scores = json.loads(run("evaluate model.outfold sizes.csv --json").out)["scores"]
    own = next(each for each in scores if each["model"] == f"{targets[1]}: stack")
    errors = output.iloc[:, -1].astype(float) - rows[targets[1]]
    assert own.get("MAE", 1 - own.get("accuracy", 0)) == pytest.approx(errors.abs().mean())
    assert f"{targets[1]}: stack" in run("inspect model.outfold").out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (
            "fit flats.csv --target floor --metric gamma",
            r"needs a positive target.* in data row \d",
        ),
        ("fit flats.csv --target rent --exposure floor", r"'floor' is 0 in data row \d"),
        ("fit flats.csv --target rent --exposure built", "missing value.* first in data row"),
        ("fit flats.csv --target rent --monotone area", "NAME=1 or NAME=-1"),
        ("fit flats.csv --target rent --monotone rent=1", "both name 'rent'"),
        ("fit flats.csv --target rent --quantiles 10 90", "levels between 0 and 1"),
        ("fit flats.csv --target lift --quantiles 0.5", "is for regression"),
        ("fit flats.csv --target rent --gap 14D", "needs time_column"),
        ("fit flats.csv --target rent --target district", "all numbers or all yes/no"),
        ("fit flats.csv --target lift --pos-label maybe", "The labels are"),
        ("fit flats.csv --target rent --exposure area --models m.py", "built-in learners"),
        ("predict rent.outfold new.csv --threshold 0.3", "two classes"),
        ("predict large.outfold sizes.csv --threshold 30", "from 0 to 1"),
    ],
)
def test_flags_that_cannot_be_met_are_refused(run, command, message):
    with pytest.raises(SystemExit, match=message):
        run(command)
