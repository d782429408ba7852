"""`BlendRegressor` and `BlendClassifier`: a stack of predictions that were made elsewhere."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import InputTags

from outfold.core.dataset import Dataset, read_target
from outfold.core.estimates import Estimate
from outfold.core.folds import draw_folds, with_time_order
from outfold.core.metrics import Metric
from outfold.ensemble.choosing import Choice, choose_simplest
from outfold.ensemble.combiners import (
    AVERAGE,
    BEST_SINGLE,
    HEDGED,
    NON_NEGATIVE,
    SCORED,
    Combiner,
    CombinerMethod,
)
from outfold.ensemble.given import GivenMembers, named
from outfold.ensemble.held_out import HeldOut
from outfold.ensemble.linear_stack import LinearStacker
from outfold.ensemble.oof_table import OOFTable, prediction_frame
from outfold.ensemble.rank_average import RankAverage
from outfold.ensemble.result import Entry, FitResult, figure, leaderboard_entries, verdict
from outfold.ensemble.stack import Stack
from outfold.ensemble.suspects import Suspects, doubts_of_blend, is_related
from outfold.guest import as_guest
from outfold.members.given import GivenPredictions, prediction_table
from outfold.members.member import as_seed
from outfold.stacking.base import ChosenRegressor, ChosenStack, StackClassifier
from outfold.tables.containers import column_names, from_dicts, is_frame, to_pandas
from outfold.tables.profile import Profile
from outfold.tables.schema import Schema, require_columns

_LINEAR = LinearStacker()
# From the simplest.
_METHODS = [BEST_SINGLE, AVERAGE, HEDGED, SCORED, RankAverage(), _LINEAR]
# So many of the members' values are enough to tell the methods apart. The winner then gets more:
# this part of them all, since its solver makes a few copies.
_CELLS_TO_CHOOSE_BY, _PART_FOR_LAST_FIT = 3_000_000, 0.2
# The model keeps the OOF values of so many members, for its report.
_MEMBERS_KEPT = 10
_CONFORMED = "outfold_conformed"


class Blender(ChosenStack):
    time_budget = time_column = time_gap = None

    trusted: Any

    @as_guest
    def fit(self, oof: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Cross-fit each way to combine these OOF predictions, and keep the simplest that wins."""
        started, seed = time.perf_counter(), as_seed(self.random_state)
        frame, columns, by_name = prediction_table(oof, read_target(y, self._role)[0])
        data, metric = self._checked_data(frame, y, sample_weight, groups)
        folds = draw_folds(self.cv, data, seed)
        data = replace(with_time_order(data, folds), X=frame if metric.may_read_features else None)
        given = GivenMembers.checked(frame, columns, data, folds)
        table = OOFTable(data, metric, given.folds, seed, tune_decision=True)
        suspects = self._suspects(given, data, table)
        table = table.with_members(given.oof)
        left_out = given.left_out | table.unscorable()
        if left_out.keys() >= columns.keys():
            raise ValueError("No model is left. {!r} is out: {}".format(*left_out.popitem()))
        table = table.only(name for name in columns if name not in left_out)
        table = table.fitting_at_most(_CELLS_TO_CHOOSE_BY / len(table.blocks))

        calibrated = table.calibrated()
        scores = {name: calibrated.score(calibrated.predictions(name)) for name in table.blocks}
        best = max(scores, key=scores.__getitem__)
        usual = HEDGED if len(scores) > 1 else BEST_SINGLE
        methods = [each for each in _METHODS if each.suits(metric)] if len(scores) > 1 else [usual]
        method, tried, estimates = choose_simplest(calibrated, methods, usual)
        choice = Choice(method, _fitted(table, method, best), tried[method])
        ours, combiner = choice.estimate(table), choice.combiner

        doubts = suspects.doubts()
        if not self.trusted:
            own = calibrated.blocks[best]
            doubts += doubts_of_blend(choice.predicted.block, own, table.truth)
        entries = {name: _entry(name, score, combiner) for name, score in scores.items()}
        entries |= {name: Entry(f"left out: {reason}") for name, reason in left_out.items()}
        entry = Entry(method.name, ours.score, weight=1.0, time=time.perf_counter() - started)
        average = estimates.get(AVERAGE, ours).score
        heaviest = sorted(combiner.members, key=lambda name: -abs(combiner.weights[name]))
        kept = list(dict.fromkeys([best, *heaviest]))[:_MEMBERS_KEPT]
        is_amount = self._role == "regressor" and data.target.min() >= 0
        self.stack_ = Stack(
            data.task,
            Schema.of(frame),
            {
                name: [replace(given.members[name], by_name=name in by_name)]
                for name in dict.fromkeys([*combiner.members, best])
            },
            combiner,
            table.decision(choice.predicted),
            floor=0.0 if is_amount and method is _LINEAR else None,
        )
        self.result_ = FitResult(
            Profile(len(data)),
            metric,
            leaderboard_entries(entry, average, entries),
            prediction_frame(data.task, {name: given.oof[name].block for name in kept}, frame),
            kept,
            ours.se,
            _verdict(calibrated, choice, ours, best, suspects),
            [*given.notes, *doubts, *_cautions(suspects, columns), _comparison(metric, estimates)],
            HeldOut.of(data, table.rows, choice.predicted.block),
            cross_fitted=table.of_all_rows(choice.predicted),
        )
        return self

    @property
    def weights_(self) -> pd.Series:
        """Each model's weight, the largest first."""
        weights = self.leaderboard_["weight"].drop(["stack", "average"]).fillna(0.0)
        return weights.sort_values(ascending=False, kind="stable")

    def _suspects(self, given: GivenMembers, data: Dataset, table: OOFTable) -> Suspects:
        trusted = [self.trusted] if isinstance(self.trusted, str) else list(self.trusted or ())
        if unknown := [name for name in trusted if name not in given.members | given.left_out]:
            raise ValueError(f"No model is named {unknown[0]!r}, so it cannot be trusted.")
        suspects = Suspects.among(given.oof, data, table.rows, trusted)
        if suspects.leaked:
            raise ValueError(
                f"This is too good to be out-of-fold: {named(suspects.leaked)}. It looks like the "
                "target itself, or like predictions for rows that the model was trained on, and a "
                "blend would rely on it. Leave it out or, if you are sure of it, name it in "
                "`trusted` (--trusted)."
            )
        return suspects

    def _conform(self, X: Any) -> Any:
        """Only the models in use are needed."""
        self._check_fitted()
        schema, needed = self.schema_, self.stack_.given_columns
        if not (isinstance(X, Mapping) and any(map(np.ndim, X.values()))):
            X = from_dicts(X)
        if not (is_frame(X) or isinstance(X, Mapping)):
            return schema.conform(X, type(self).__name__)
        if isinstance(X, pd.DataFrame) and X.attrs.get(_CONFORMED):
            return X
        names = set(column_names(X) or ())
        if self.stack_.task.width == 1 and set(needed) <= names:
            frame = to_pandas(X)  # Two models' values may sum to 1 by chance, as two classes' do.
        else:
            frame, _, by_name = prediction_table(X, self.stack_.task)
            self._check_forms(by_name)
        require_columns(needed, frame.columns)
        absent = np.broadcast_to(np.nan, len(frame))
        columns = {n: frame[n].to_numpy() if n in frame else absent for n in schema.names or ()}
        conformed = pd.DataFrame(columns, index=frame.index, copy=False)
        conformed.attrs[_CONFORMED] = True
        return conformed

    def _check_forms(self, by_name: set[str]) -> None:
        """An order of the classes that was corrected holds only for columns of the same form."""
        stack = self.stack_
        for name in stack.combiner.members:
            [member] = stack.members[name]
            assert isinstance(member, GivenPredictions)
            is_moved = member.flipped or member.columns != stack.task.columns(name)
            if is_moved and member.by_name != (name in by_name):
                raise ValueError(
                    f"The OOF predictions of {name!r} had the classes in another order, and of "
                    "those and its test predictions, only one has the classes' names. Give both "
                    "with the names, or both without."
                )

    def _input_tags(self) -> list[InputTags]:
        return [InputTags(allow_nan=True)]


def _fitted(table: OOFTable, method: CombinerMethod, best: str) -> Combiner:
    """The method's combiner, on as many rows as the memory allows.

    The best member's calibration is kept, so that it can be set beside the stack on new rows.
    """
    if method is _LINEAR:
        return table.fitting_at_most(np.inf).fit(method)
    n_cells = max(_CELLS_TO_CHOOSE_BY, _PART_FOR_LAST_FIT * table.truth.size * len(table.blocks))
    if method is BEST_SINGLE:
        return table.only([best]).fitting_at_most(n_cells).fit(NON_NEGATIVE)
    combiner = table.fit(method)
    if table.truth.size > table.max_cells:
        used = table.only(dict.fromkeys([*combiner.members, best]))
        combiner = used.fitting_at_most(n_cells / len(used.blocks)).fit(method)
    return combiner


def _entry(name: str, score: float, combiner: Combiner) -> Entry:
    weight = combiner.weights.get(name, 0.0)
    return Entry("used" if name in combiner.weights else "unused", score, weight=weight)


def _verdict(table: OOFTable, choice: Choice, ours: Estimate, best: str, suspects: Suspects) -> str:
    metric, members = table.metric, choice.combiner.members
    if set(suspects.unrelated) >= table.blocks.keys() and not is_related(
        choice.predicted.block, table.truth
    ):
        # An average of noise does beat each of its parts, which is no gain to speak of.
        return (
            f"There is no gain: the blend ({metric.label} {figure(metric.shown(ours.score))}) "
            "follows the target no more than chance would. Are the rows in the same order?"
        )
    alone = members[0] if len(members) == 1 else None
    return verdict(metric, ours, best, table.estimate(table.predictions(best)), alone)


def _cautions(suspects: Suspects, members: Mapping[str, Any]) -> list[str]:
    if not 0 < len(suspects.unrelated) < len(members):
        return []
    return [
        f"No more than chance ties {named(suspects.unrelated)} to the target. If that is a "
        "surprise, the rows may be in another order."
    ]


def _comparison(metric: Metric, estimates: Mapping[CombinerMethod, Estimate]) -> str:
    scores = (f"{m.name} {figure(metric.shown(each.score), 5)}" for m, each in estimates.items())
    return f"The cross-fitted {metric.label} of each way to combine them: {'; '.join(scores)}."


class BlendRegressor(ChosenRegressor, Blender):
    """Combines the out-of-fold (OOF) predictions of models that were trained elsewhere.

    `fit` and `predict` take a frame with a column for each model, or a dict from each model's name
    to its array. NaN marks a row that a model did not predict.

    Args:
        scoring: A short name such as "mae", or any scikit-learn scorer. Default: RMSE.
        cv: The folds on which the ways to combine are compared, as for `StackerRegressor`. The
            models' own are best.
        trusted: The names of models to take even if they look too good to be out-of-fold.
        random_state: Seeds the folds.

    Attributes:
        weights_: A Series with each model's weight. Only a linear stacker's may be negative.
        score_, score_se_: The honest score, in the scorer's sign, and its standard error.
        verdict_: A sentence on how the blend compares with the best model.
        leaderboard_: The score and weight of each model. The stack's status names its kind.
        oof_prediction_: The blend's own cross-fitted prediction for each row.
        notes_: Rows without predictions, doubts about a model, and each kind's score.

    Examples:
        >>> from sklearn.datasets import make_friedman1
        >>> from sklearn.linear_model import Ridge
        >>> from sklearn.model_selection import cross_val_predict
        >>> from sklearn.neighbors import KNeighborsRegressor
        >>> from outfold import BlendRegressor
        >>> X, y = make_friedman1(500, random_state=0)
        >>> models = {"ridge": Ridge(), "knn": KNeighborsRegressor()}
        >>> oof = {name: cross_val_predict(model, X, y) for name, model in models.items()}
        >>> blend = BlendRegressor().fit(oof, y)
        >>> blend.weights_.index.tolist()
        ['ridge', 'knn']
        >>> blend.predict({"ridge": [14.0, 9.5], "knn": [15.0, 11.0]}).shape
        (2,)
    """

    def __init__(
        self, scoring: Any = None, cv: Any = 5, *, trusted: Any = None, random_state: Any = 0
    ) -> None:
        self._store(locals())


class BlendClassifier(StackClassifier, Blender):
    """As `BlendRegressor`, for probabilities or scores of classes. The default metric is log loss.

    For two classes, a model's one column is about the second. For more, a model is a 2-D array in
    the order of the sorted classes, or columns named as `net_cat`, `net_dog` and `net_fox` are.

    Args:
        pos_label: Of two classes, the one that a metric such as "f1" is about. Default: the rarer.

    Examples:
        >>> from sklearn.datasets import load_iris
        >>> from sklearn.model_selection import cross_val_predict
        >>> from sklearn.naive_bayes import GaussianNB
        >>> from sklearn.neighbors import KNeighborsClassifier
        >>> from outfold import BlendClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> models = {"bayes": GaussianNB(), "knn": KNeighborsClassifier()}
        >>> oof = {n: cross_val_predict(m, X, y, method="predict_proba") for n, m in models.items()}
        >>> BlendClassifier().fit(oof, y).predict({n: each[::50] for n, each in oof.items()})
        array([0, 1, 2])
    """

    def __init__(
        self,
        scoring: Any = None,
        cv: Any = 5,
        *,
        pos_label: Any = None,
        trusted: Any = None,
        random_state: Any = 0,
    ) -> None:
        self._store(locals())
