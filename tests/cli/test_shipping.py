import re

import onnxruntime
import pandas as pd
import pytest

from outfold import AutoStackRegressor, explain, load, save


def test_reasons_are_the_largest_contributions_in_words(run, new):
    new.loc[0, "district"] = "=Mars"
    new.to_csv("new.csv", index=False)
    run("predict rent.outfold new.csv --reasons 2 --keep flat_id --out scored.csv")
    scored, parts = pd.read_csv("scored.csv"), explain(load("rent.outfold"), new).iloc[:, :-1]
    assert list(scored) == ["flat_id", "reason_1", "reason_2", "prediction"]
    for row, reason in enumerate(scored["reason_1"]):
        name, way, size = re.fullmatch(
            r"(\w+) = .+ (raises|lowers) the prediction by ([\d,.]+)", reason
        ).groups()
        assert name == parts.iloc[row].abs().idxmax()
        size = float(size.replace(",", "")) * (1 if way == "raises" else -1)
        assert size == pytest.approx(parts.loc[row, name], rel=0.01)
    about = f"the probability of {load('large.outfold').pos_label_} by"
    assert run("predict large.outfold new.csv --reasons 1").out.count(about) == 60


def test_compact_and_export(run):
    printed = run("compact rent.outfold flats.csv --time 1 --test new.csv")
    assert "gives up" in printed.out and "full stack" in printed.out
    assert run("predict compact.outfold new.csv --interval 0.8").out.count("\n") == 61
    run("export compact.outfold")
    inputs = {each.name for each in onnxruntime.InferenceSession("model.onnx").get_inputs()}
    assert inputs == set(load("rent.outfold").column_kinds_)
    with pytest.raises(SystemExit, match="only a compact model can"):
        run("export rent.outfold --out other.onnx")
    with pytest.raises(SystemExit, match="has no recipe"):
        run("refit compact.outfold flats.csv")


def test_reasons_of_a_model_of_an_array_name_the_files_columns(run, flats):
    numbers = flats[["area", "floor"]]
    model = AutoStackRegressor(None, cv=2, learners=["linear"])
    save(model.fit(numbers.to_numpy(), flats["rent"]), "array.outfold")
    numbers[:1].to_csv("one.csv", index=False)
    assert f"area = {numbers['area'][0]} " in run("predict array.outfold one.csv --reasons 2").out
