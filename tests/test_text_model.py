"""Sentence embeddings, from the real model, which the first run downloads."""

import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import hf_hub_download
from numpy.testing import assert_allclose

from outfold import AutoStackClassifier, load, save
from outfold.cli import main
from outfold.learners import embeddings

NAME = "Xenova/all-MiniLM-L6-v2"
ANIMALS = [
    "dog",
    "cat",
    "horse",
    "cow",
    "sheep",
    "goat",
    "rabbit",
    "tiger",
    "wolf",
    "fox",
    "deer",
    "mouse",
]
VEHICLES = [
    "car",
    "truck",
    "bus",
    "train",
    "tram",
    "van",
    "bicycle",
    "scooter",
    "taxi",
    "tractor",
    "boat",
    "plane",
]
QUICK = {"cv": 2, "learners": ["linear"], "column_kinds": {"note": "text"}, "n_jobs": 1}


def notes(words):
    texts = [f"{who} saw a {word} today" for who in ("I", "we", "they") for word in words]
    return pd.DataFrame({"note": texts}), np.isin(words * 3, ANIMALS)


TRAIN, NEW = notes(ANIMALS[:8] + VEHICLES[:8]), notes(ANIMALS[8:] + VEHICLES[8:])


@pytest.fixture(scope="module")
def model():
    return AutoStackClassifier(None, text_model=NAME, **QUICK).fit(*TRAIN)


def test_words_that_training_never_saw_are_understood(model):
    assert AutoStackClassifier(None, **QUICK).fit(*TRAIN).score(*NEW) == 0.5
    assert model.score(*NEW) > 0.85
    assert model.notes_[-1].startswith("Embedding 'note' took")


def test_a_row_gets_the_same_alone_in_a_batch_and_from_a_file(model, tmp_path):
    rows = pd.DataFrame({"note": ["a fox", None, "", "a very long boat " * 500, "a fox"]})
    save(model, tmp_path / "model")
    alone = np.vstack([load(tmp_path / "model").predict_proba(rows[n : n + 1]) for n in range(5)])
    assert_allclose(alone, model.predict_proba(rows), rtol=1e-6)


def test_a_folder_serves_as_well_and_a_changed_model_is_refused(model, tmp_path):
    (tmp_path / "onnx").mkdir()
    for file in ("tokenizer.json", "onnx/model.onnx"):
        shutil.copy(hf_hub_download(NAME, file), tmp_path / file)
    own = AutoStackClassifier(None, text_model=tmp_path, **QUICK).fit(*TRAIN)
    assert_allclose(own.predict_proba(NEW[0]), model.predict_proba(NEW[0]))

    vocabulary = (tmp_path / "tokenizer.json").read_text("utf-8")
    (tmp_path / "tokenizer.json").write_text(vocabulary.replace('"numbers":', '"zzq":'), "utf-8")
    embeddings._opened.cache_clear()
    with pytest.raises(ValueError, match="not the one that this model was trained with"):
        own.predict(NEW[0])


def test_an_empty_folder_or_a_missing_library_is_named(tmp_path, monkeypatch):
    model = AutoStackClassifier(None, text_model=tmp_path, **QUICK)
    with pytest.raises(ValueError, match=r"could not be opened.*tokenizer\.json"):
        model.fit(*TRAIN)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ImportError, match=r"outfold\[text\]"):
        model.fit(*TRAIN)


def test_the_command_line_passes_it_on(tmp_path):
    TRAIN[0].assign(animal=TRAIN[1]).to_csv(data := tmp_path / "train.csv", index=False)
    flags = ["--target", "animal", "--time", "0.3", "--text-model", NAME]
    main(["fit", str(data), *flags, "--out", str(tmp_path / "m.outfold")])
    assert load(tmp_path / "m.outfold").stack_.encoder.columns[0].embedding.model.name == NAME
