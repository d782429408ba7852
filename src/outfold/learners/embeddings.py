"""Sentence embeddings from a pretrained model, run by ONNX Runtime. This needs the `text` extra."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs

from outfold.tables.text import TEXT

_FILES = ("tokenizer.json", "onnx/model.onnx")
_MAX_TOKENS, _MAX_CHARACTERS = 128, 2000
_AXIS_TEXTS, _MAX_AXES = 500, 128
_PROBE = "The same model gives the same numbers."


@dataclass(frozen=True)
class TextModel:
    """`name` is a folder, or a repository on the Hugging Face Hub."""

    name: str
    n_jobs: int | None = -1

    def embed(self, texts: list[str]) -> np.ndarray:
        """One at a time, so that padding cannot make a row's result depend on its batch."""
        embedded = _opened(self.name)
        with ThreadPoolExecutor(effective_n_jobs(self.n_jobs or 1)) as pool:
            return np.array(list(pool.map(embedded, texts)))


@dataclass(frozen=True, eq=False)
class Embedding:
    """A column's embeddings along their principal `axes`, from their `middle`.

    The model's weights are not stored, so `probe` has what it made of a fixed sentence.
    """

    model: TextModel
    probe: np.ndarray
    middle: np.ndarray
    axes: np.ndarray

    @classmethod
    def fit(cls, model: TextModel, texts: Any) -> Self:
        distinct = _distinct(texts)[1]
        probe, *sample = model.embed([_PROBE, *distinct[:: 1 + len(distinct) // _AXIS_TEXTS]])
        middle = np.array(sample).mean(axis=0)
        axes = np.linalg.svd(np.array(sample) - middle, full_matrices=False)[2]
        return cls(model, probe, middle, axes[:_MAX_AXES].T.copy())

    def transform(self, texts: Any) -> np.ndarray:
        positions, distinct = _distinct(texts)
        embedded = self.model.embed([_PROBE, *distinct])
        if embedded[0].shape != self.probe.shape or embedded[0] @ self.probe < 0.999:
            raise ValueError(
                f"The text model {self.model.name!r} is not the one that this model was trained "
                "with. Restore that one, or fit again."
            )
        along = (embedded[1:] - self.middle).astype(float) @ self.axes
        return along.astype(np.float32)[positions]


def _distinct(texts: Any) -> tuple[np.ndarray, list[str]]:
    filled = pd.Series(texts).astype(TEXT).fillna("").str[:_MAX_CHARACTERS]
    positions, distinct = pd.factorize(filled)
    return positions, distinct.tolist()


@cache
def _opened(name: str) -> Callable[[str], np.ndarray]:
    """A function from a text to the mean of its tokens' vectors, at unit length."""
    try:
        import onnxruntime
        from huggingface_hub import hf_hub_download
        from tokenizers import Tokenizer, Truncation
    except ImportError as error:
        raise ImportError("A text model needs `pip install 'outfold[text]'`.") from error
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        vocabulary, weights = (
            str(Path(name, file)) if Path(name).is_dir() else hf_hub_download(name, file)
            for file in _FILES
        )
        tokenizer = Tokenizer.from_file(vocabulary).compile()
        session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
    except Exception as error:  # The three libraries' errors have no narrower class in common.
        raise ValueError(
            f"The text model {name!r} could not be opened. It must be a folder, or a repository "
            f"on the Hugging Face Hub, with {' and '.join(_FILES)}. ({error})"
        ) from error
    wanted = [each.name for each in session.get_inputs()]

    def embedded(text: str) -> np.ndarray:
        tokens = tokenizer.encode(text, padding=None, truncation=Truncation(_MAX_TOKENS))
        ids = np.array([tokens.ids], dtype=np.int64)
        known = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(None, {each: known[each] for each in wanted})[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    return embedded
