"""Reading format 1, which release 0.1.0 wrote. No other module knows that format.

It stored the attributes of that release's classes: AutoStacks as JSON, and all else as a pickle
that names their modules. Each object of an inner class is read as an `_Old`, a bag of attributes,
and then converted. Estimators keep their classes, since users' objects may hold or extend them, and
get today's attributes in place.
"""

import copy
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from inspect import signature
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

import outfold
from outfold.core.decisions import Threshold
from outfold.core.folds import Fold, ForwardSplit
from outfold.core.metrics import Metric
from outfold.core.scorer_names import name_of
from outfold.core.tasks import Classification, Multilabel, Regression, is_binary
from outfold.ensemble.combiners import Blend, Calibration, CorrectedBlend
from outfold.ensemble.held_out import HeldOut
from outfold.ensemble.meta_model import MetaInput, MetaModel
from outfold.ensemble.result import Entry, FitResult, RankedMetaModel, SearchResult, SearchStep
from outfold.ensemble.stack import Rival, Stack
from outfold.execution.pickling import Unpickler
from outfold.learners.dense_features import DenseFeatures, Ramps, Scaling
from outfold.learners.encoding import ColumnCode, TableEncoder
from outfold.learners.neighbours import Neighbours
from outfold.learners.predictors import (
    FittedLearner,
    Kernel,
    Linear,
    LinearDesign,
    Net,
    PlainColumns,
    Predictor,
    Ratios,
    Region,
    ResidualTrees,
    Trees,
)
from outfold.learners.target_features import Crosses, TargetMeans, TextScore
from outfold.learners.training import ColumnSelection
from outfold.learners.vocabulary import Vocabulary
from outfold.members.fitting import FittedEstimator, FittedMember, OneClass
from outfold.stacking.auto.base import AutoStack
from outfold.stacking.auto.estimators import AutoStackClassifier, AutoStackRegressor
from outfold.stacking.base import ChosenStack, Model, StackModel
from outfold.stacking.graph.fitted import FittedNode
from outfold.stacking.graph.pipeline import GraphPipeline
from outfold.stacking.search.estimators import StackSearch
from outfold.storage.plain_data import rebuild, value_builders
from outfold.tables import reading
from outfold.tables.leaks import RowHashes
from outfold.tables.profile import ColumnProfile, Profile, SourceFile
from outfold.tables.reading import ColumnFormat
from outfold.tables.schema import Schema, SchemaMixin
from outfold.transformers.all_numbers import AllNumbers

# The attributes that `result_` and `stack_` now hold. A subclass may have others of its own.
_OF_STACKS = ("leaderboard_", "oof_", "covered_", "training_table_", "_input", "_fitted")
_GONE: dict[type, tuple[str, ...]] = {
    ChosenStack: (
        *("score_", "score_se_", "score_basis_", "verdict_", "pos_label_", "threshold_"),
        *("_held_out", *_OF_STACKS),
    ),
    AutoStack: ("notes_", "column_kinds_", "left_out_"),
    StackSearch: ("rivals_", "stacks_", "history_", "selected_", "best_meta_model_"),
    StackModel: _OF_STACKS,
    Model: ("_fitted",),
    AllNumbers: ("gappy_",),
}
_NUMBERS, _LEVELS = PlainColumns("numbers"), PlainColumns("levels")


class _Old:
    """An object of a class that is gone. A subclass is named after each."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)


@cache
def _class_named(name: str) -> Any:
    for home in (outfold, reading):
        if name in home.__all__:
            return getattr(home, name)
    if "." in name:  # A method that a user's object holds.
        owner, _, method = name.rpartition(".")
        classes = (getattr(outfold, each) for each in outfold.__all__)
        bases = (base for cls in classes for base in getattr(cls, "__mro__", ()))
        return getattr(
            next(b for b in bases if b.__name__.lstrip("_") == owner.lstrip("_")), method
        )
    # These may stand inside a user's objects, where nothing would convert them.
    unchanged = (AllNumbers, Fold, ForwardSplit)
    return next((cls for cls in unchanged if cls.__name__ == name), None) or type(name, (_Old,), {})


class _OldUnpickler(Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        is_ours = module.startswith("outfold.")
        return _class_named(name) if is_ours else super().find_class(module, name)


class Format1Reader:
    """Does for format 1 what `Rebuilder` does for today's."""

    def __init__(self, tree: Any, part: Callable[[int], bytes]) -> None:
        self._tree, self._part = tree, part
        self._foreign: list[Any] = []
        self._objects: list[Any] = []
        self._converted: dict[int, Any] = {}

    def unpickle(self, content: bytes) -> None:
        unpickler = _OldUnpickler(content, {}.__getitem__)
        self._foreign += unpickler.load()
        self._objects += unpickler.memo.copy().values()  # Every object, however deep it lies.

    def model(self) -> Any:
        builders = value_builders(self._part) | {
            "objects": lambda items: np.array(items, dtype=object),
            "instance": lambda pair: self._instance(*pair),
            "foreign": self._foreign.__getitem__,
        }
        model = rebuild(self._tree, builders)
        for each in self._objects:
            if isinstance(each, Model | SchemaMixin | AllNumbers):
                self._upgrade(each)
        if isinstance(model, _Old):
            raise TypeError("It holds no model.")
        return model

    def _instance(self, name: str, state: dict[str, Any]) -> Any:
        cls = _class_named(name)
        if cls is ColumnFormat:
            return cls(**state)
        if name not in _CONVERTERS and cls not in (AutoStackClassifier, AutoStackRegressor):
            raise TypeError(f"Format 1 has no class {name}.")
        self._objects.append(instance := object.__new__(cls))
        vars(instance).update(state)
        return instance

    def _new(self, value: Any) -> Any:
        """`value` with every `_Old` in it converted, the innermost first."""
        if type(value) in (list, tuple):
            return type(value)(map(self._new, value))
        if type(value) is dict:
            return {key: self._new(each) for key, each in value.items()}
        if not isinstance(value, _Old):
            return value
        if id(value) not in self._converted:
            old = copy.copy(value)
            vars(old).update(self._new(vars(value)))
            self._converted[id(value)] = _CONVERTERS[type(value).__name__](old)
        return self._converted[id(value)]

    def _upgrade(self, model: Any) -> None:
        old = self._new(vars(model))
        if "stack_" in old:
            stack, left_out = old["stack_"], old.get("left_out_", {})
            old["stack_"] = replace(stack, rivals=old.get("rivals_", []))
            old["result_"] = _result(old, _profile(old, stack.encoder, left_out))
        elif "_fitted" in old:
            old["nodes_"] = old["_fitted"]
            last = list(old["nodes_"].values())[-1]
            predicts = last.member and last.names_out is None
            old["result_"] = FitResult(
                Profile(0), Metric.of(None, last.member.task) if predicts else None
            )
        elif "gappy_" in old:
            old["incomplete_"] = old["gappy_"]
        # Parameters that came later take their defaults.
        for cls in (c for c in type(model).__mro__ if c.__module__.startswith("outfold.")):
            parameters = signature(vars(cls).get("__init__", lambda: None)).parameters
            old = {n: p.default for n, p in parameters.items() if p.default is not p.empty} | old
        if isinstance(model, GraphPipeline) and "_sklearn_output_config" in old:
            model.set_output(**old.pop("_sklearn_output_config"))
            delattr(model, "_sklearn_output_config")
        for name in (
            name for cls, names in _GONE.items() if isinstance(model, cls) for name in names
        ):
            old.pop(name, None)
            vars(model).pop(name, None)
        vars(model).update(old)
        if "threshold_" in old:  # A subclass's own, which is now the stack's.
            with suppress(ValueError):
                model.threshold_ = old["threshold_"]


def _result(old: dict[str, Any], profile: Profile) -> FitResult:
    task, oof = old["stack_"].task, old["oof_"]
    scoring, surrogate = old["scoring"] or task.default_scoring, None
    with suppress(ValueError):  # A scorer keeps the label that it had, and is known by its loss.
        surrogate = name_of(scoring)
    metric = Metric(task, scoring, int(not (is_binary(task) and task.classes[0] == 1)), surrogate)
    if "pos_label_" in old:
        metric = replace(metric, positive=task.classes.tolist().index(old["pos_label_"]))

    def records(kind: type, frame: pd.DataFrame) -> list[Any]:
        scores = [name for name in ("score", "selection_score", "baseline") if name in frame]
        frame = frame.assign(**{name: frame[name].map(metric.shown) for name in scores})
        return [kind(**row) for row in frame.to_dict("records")]

    board = old["leaderboard_"]
    entries = dict(zip(board.index, records(Entry, board.drop(columns="metric")), strict=True))
    first_columns = {task.columns(name)[0]: name for name in board.index[2:]}
    search = None
    if "stacks_" in old:
        count = re.match(r"[\d,]*", old["score_basis_"])
        search = SearchResult(
            old["best_meta_model_"],
            old["selected_"],
            records(RankedMetaModel, old["stacks_"].reset_index()),
            records(SearchStep, old["history_"]),
            int(count[0].replace(",", "") or 0) if count else 0,
        )
    return FitResult(
        profile,
        metric,
        entries,
        oof,
        old.get("_fitted") or [first_columns[name] for name in oof.columns[:: task.width]],
        old.get("score_se_", np.nan),
        old.get("verdict_"),
        old.get("notes_", []),
        old.get("_held_out"),
        search,
    )


def _profile(
    old: dict[str, Any], encoder: TableEncoder | None, left_out: dict[Any, str]
) -> Profile:
    """Only the command line noted whether a column had missing values, and hashed the rows."""
    n_rows, codes = len(old["oof_"]), encoder.columns if encoder else []
    columns = {code.name: ColumnProfile(code.format, True, tuple(code.levels)) for code in codes}
    if not (table := old.get("training_table_")):
        return Profile(n_rows, columns, left_out, is_parsed=bool(encoder))
    for name, each in table["features"].items():
        format = columns[name].format if name in columns else ColumnFormat(each["kind"])
        columns[name] = ColumnProfile(format, each["has_gaps"], tuple(each["levels"]))
    seen, flags = table["seen"], ("--drop", "groups", "weights")
    set_aside = {name: why for name, why in table["left_out"].items() if why in flags}
    return Profile(
        n_rows,
        columns,
        {name: why for name, why in table["left_out"].items() if why not in flags},
        table["giveaways"],
        RowHashes(seen["hashes"], seen["limit"], seen["repeats"]),
        True,
        SourceFile([table["target"]], table["weight"], table["formats"], set_aside),
    )


def _member(old: Any) -> FittedMember:
    if isinstance(learner := old.estimator, FittedLearner):
        return replace(learner, margins=old.task.gives_margins(old.method))
    coded = old.coded or isinstance(learner, OneClass)
    return FittedEstimator(learner, old.method, old.task, old.classes, coded, old.kernel_columns)


def _learner(old: Any, predictor: Predictor, link: str | None = None) -> FittedLearner:
    links = {"binary": "logit", "multiclass": "softmax", "poisson": "log"}
    link = link or links.get(old.objective_, "identity")
    return FittedLearner(type(old).__name__, predictor, link, old.centre_, old.spread_, old.screen_)


def _linear(old: Any) -> FittedLearner:
    crosses, extrapolates = getattr(old, "crosses_", None), type(old).__name__ == "TrendLinear"
    design = LinearDesign(old.scaling_, old.ramps_, old.n_codes_, crosses, extrapolates)
    return _learner(old, Linear(design, old.start_, old.coefficients_))


def _boosted_trees(old: Any) -> FittedLearner:
    return _learner(old, Trees([_LEVELS, _NUMBERS, old.text_], old.start_, old.booster_))


def _derived_trees(old: Any) -> FittedLearner:
    derived = [old.means_, old.text_, old.neighbours_, Ratios(old.pairs_, old.units_)]
    return _learner(old, Trees([_NUMBERS, _LEVELS, *derived], old.start_, old.booster_))


def _correction(old: Any) -> FittedLearner:
    trees = Trees([_NUMBERS, _LEVELS, old.neighbours_], np.zeros(1), old.booster_)
    return _learner(old, ResidualTrees(trees, old.centre_, old.spread_))


def _net(old: Any) -> FittedLearner:
    """One flat array held the input scales, then each layer's weights, then their biases."""
    sizes, flat = old.network_
    shapes = [(sizes[0],), *pairwise(sizes), *((size,) for size in sizes[1:])]
    pieces = np.split(flat, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
    scale, *rest = (piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True))
    return _learner(old, Net(old.features_, scale, rest[: len(sizes) - 1], rest[len(sizes) - 1 :]))


def _kernel(old: Any) -> FittedLearner:
    shape = old.features_, old.middle_, old.projection_, old.cuts_, old.regions_, old.mean_
    return _learner(old, Kernel(*shape, 0.5 if old.objective_ == "binary" else 0.0), "identity")


def _corrected_blend(old: Any) -> CorrectedBlend:
    blend = old.weights, old.calibrations, old.sharpness
    return CorrectedBlend(*blend, layer=old.layer, link=old.layer.link)


def _stack(old: Any) -> Stack:
    decision = None if old.threshold == 0.5 else Threshold(old.threshold)
    return Stack(old.task, old.schema, old.members, old.top, decision, old.encoder, old.n_jobs)


def _rival(old: Any) -> Rival:
    members, combiner = (old.stack.members, old.stack.combiner) if old.stack else ({}, None)
    return Rival(old.role, old.name, members, combiner, old.absence, old.calibrated)


def _from(cls: type, attributes: str) -> Callable[[Any], Any]:
    """Builds `cls` from these attributes, in this order."""
    return lambda old: cls(*(getattr(old, name) for name in attributes.split()))


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "_OneClass": lambda old: OneClass(),
    "Blend": _from(Blend, "weights calibrations sharpness"),
    "BoostedTrees": _boosted_trees,
    "Calibration": _from(Calibration, "scale shift classes_compete"),
    "Classification": _from(Classification, "classes"),
    "ColumnCode": _from(ColumnCode, "name format levels vocabulary offset"),
    "CorrectedBlend": _corrected_blend,
    "Correction": _correction,
    "CrossedLinear": _linear,
    "Crosses": _from(Crosses, "sources keys"),
    "DenseFeatures": _from(
        DenseFeatures, "means text scaling ramps gappy level_columns level_codes"
    ),
    "DerivedTrees": _derived_trees,
    "FittedMember": _member,
    "FittedNode": _from(
        FittedNode, "label estimator parents names_in names_out member output_type schema"
    ),
    "HeldOut": _from(HeldOut, "rows target block weights"),
    "KernelRidge": _kernel,
    "LinearModel": _linear,
    "MetaInput": _from(MetaInput, "members columns passthrough"),
    "MetaModel": lambda old: MetaModel(input=old.input, model=old.model, finish=old.finish),
    "Multilabel": _from(Multilabel, "n_labels dtype"),
    "Neighbours": _from(Neighbours, "plane scaling points values"),
    "Network": lambda old: (old.sizes, old.flat),
    "NeuralNet": _net,
    "Ramps": _from(Ramps, "columns middles slopes"),
    "Region": _from(Region, "points coefficients"),
    "Regression": _from(Regression, "n_targets log_offset"),
    "Rival": _rival,
    "Scaling": _from(Scaling, "centre scale"),
    "Schema": _from(Schema, "width names library categories"),
    "Screen": _from(ColumnSelection, "numbers levels"),
    "Stack": _stack,
    "TableEncoder": _from(TableEncoder, "columns varying"),
    "TargetMeans": _from(TargetMeans, "crosses values"),
    "TextScore": _from(TextScore, "coefficients intercept"),
    "TrendLinear": _linear,
    "Vocabulary": _from(Vocabulary, "words terms rarity"),
}
