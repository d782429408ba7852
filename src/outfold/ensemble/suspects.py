"""Predictions that are too good to be out-of-fold, or that have nothing to do with the target."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from outfold.core.dataset import Dataset
from outfold.core.metrics import OOFColumn
from outfold.ensemble.given import MIN_ROWS_TO_JUDGE, SURE, likely, named, sampled

_SOME_SIGNAL = 1.5  # Beyond the best that chance gives one of the members.
# Shares of an honest member's unexplained variance: from a lead that is worth a look, downwards.
_LEAD, _WIDE_LEAD, _DOUBTFUL = 0.8, 0.45, 0.1
# A part of the target's own variance.
_COPY = 1e-9
# Beside predictions for rows that a model was trained on, an honest model gets this weight or less.
_WEIGHT_BESIDE_A_LEAK = -0.25
_BLEND_OF_A_LEAK = 0.01


@dataclass(frozen=True)
class Suspects:
    """Members that are `leaked` beyond fair doubt, `doubtful`, or `unrelated` to the target."""

    leaked: list[str]
    doubtful: list[str]
    unrelated: list[str]

    @classmethod
    def among(
        cls,
        oof: Mapping[str, OOFColumn],
        data: Dataset,
        rows: np.ndarray,
        trusted: Collection[str],
        leak: float = 0.0,
    ) -> Self:
        """Having seen a row, a model predicts what an honest one does plus a part of its error.

        So the target is best told by the first minus some of the second. A model that is just
        better leaves the other a weight near zero. With under the share `leak` of the next one's
        error, a member needs no such mark.
        """
        if len(rows := sampled(rows, data.task)) < MIN_ROWS_TO_JUDGE:
            return cls([], [], [])
        truth = _centred(data.task.encode(data.target[rows]))
        values = {name: _centred(likely(column, rows)) for name, column in oof.items()}
        related = {name: _correlation(each, truth) for name, each in values.items()}
        unexplained = {name: max(1 - max(each, 0) ** 2, 1e-12) for name, each in related.items()}
        by_chance = (np.sqrt(2 * np.log(len(oof))) + _SOME_SIGNAL) / len(rows) ** 0.5
        unrelated = [name for name in oof if related[name] < by_chance]
        ranked, doubtful = sorted(oof, key=unexplained.__getitem__), []
        leaked = [name for name in ranked if unexplained[name] < _COPY and name not in trusted]
        for count, honest in enumerate(ranked[1 : 2 + len(ranked) // 2], start=1):
            if unexplained[ranked[count - 1]] > _LEAD * unexplained[honest]:
                continue
            for name in (each for each in ranked[:count] if each not in trusted):
                share = unexplained[name] / unexplained[honest]
                is_judged = honest not in unrelated
                saw = is_judged and _saw(values[name], values[honest], truth)
                if share < leak or (saw and share < _WIDE_LEAD):
                    leaked.append(name)
                elif saw or (share < _DOUBTFUL and is_judged and count <= 1 + len(ranked) // 10):
                    doubtful.append(name)
        leaked = list(dict.fromkeys(leaked))
        return cls(leaked, [n for n in dict.fromkeys(doubtful) if n not in leaked], unrelated)

    def doubts(self) -> list[str]:
        """A sentence, which is also given as a warning."""
        if not self.doubtful:
            return []
        return [_doubt(f"{named(self.doubtful)}, since no other model comes near")]


class TooGoodWarning(UserWarning):
    """Predictions may not be out-of-fold."""


def doubts_of_blend(blend: np.ndarray, best: np.ndarray, truth: np.ndarray) -> list[str]:
    """Columns may give the target away together, as a prediction and its residual do."""
    ours, theirs = (
        1 - _correlation(_centred(each), _centred(truth)) ** 2 for each in (blend, best)
    )
    is_doubtful = len(truth) >= MIN_ROWS_TO_JUDGE and _COPY < theirs > ours / _BLEND_OF_A_LEAK
    return (
        [_doubt("the columns together, since their blend is all but exact")] if is_doubtful else []
    )


def _doubt(subject: str) -> str:
    sentence = (
        f"This may be too good to be out-of-fold: {subject}. What has seen the rows that it "
        "predicts makes the score too good, and must be left out."
    )
    warnings.warn(sentence, TooGoodWarning, stacklevel=5)
    return sentence


def _centred(block: np.ndarray) -> np.ndarray:
    return (block - block.mean(axis=0)).ravel()


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or np.inf))


def _saw(values: np.ndarray, honest: np.ndarray, truth: np.ndarray) -> bool:
    inputs = np.column_stack([values, honest])
    inverse = np.linalg.pinv(inputs.T @ inputs)
    weights = inverse @ inputs.T @ truth
    se = np.linalg.norm(inputs @ inverse[1] * (truth - inputs @ weights))
    # Beside the weight that it gets alone, which does not depend on its units.
    alone = honest @ truth / (honest @ honest)
    return bool(weights[1] < min(_WEIGHT_BESIDE_A_LEAK * alone, -SURE * se))


def is_related(block: np.ndarray, truth: np.ndarray) -> bool:
    """Whether cross-fitted predictions surely follow the target."""
    return _correlation(_centred(block), _centred(truth)) * len(truth) ** 0.5 > SURE
