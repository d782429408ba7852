"""`to_onnx`: which models can leave Outfold. The ONNX library is imported only for those."""

import os
from typing import Any

from sklearn.utils.validation import check_is_fitted

from outfold.ensemble.stack import Stack
from outfold.learners.predictors import FittedLearner
from outfold.learners.students import STUDENT_NAMES
from outfold.tables.writing import replacing


def to_onnx(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model from `compact` as an ONNX graph, which runs without Outfold.

    It has an input for each column in use, with a cell for each row. A category is text, and is
    empty where it is missing. All others are 64-bit floats, NaN where missing, and a date is in
    seconds since 1970 (UTC). The outputs are `prediction` and, for classes, `probabilities`.

    Examples:
        >>> import onnxruntime
        >>> from sklearn.datasets import load_diabetes
        >>> from outfold import AutoStackRegressor, compact, to_onnx
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> stack = AutoStackRegressor(None, learners=["linear"]).fit(X, y)
        >>> to_onnx(compact(stack, X, y, time_budget=1), "model.onnx")
        >>> session = onnxruntime.InferenceSession("model.onnx")
        >>> session.run(None, {name: X[name].to_numpy()[:3] for name in X})[0].shape
        (3,)
    """
    check_is_fitted(model)
    stack = getattr(model, "stack_", None)
    members = stack.combiner.members if isinstance(stack, Stack) else [type(model).__name__]
    if not isinstance(stack, Stack) or not stack.encoder or members[0] not in STUDENT_NAMES:
        raise ValueError(
            f"{', '.join(map(repr, members))} cannot be exported: only a compact model can. Make "
            "one with `compact` (outfold compact)."
        )
    if texts := [repr(each.name) for each in stack.encoder.columns if each.format.kind == "text"]:
        raise ValueError(
            f"Free text cannot be exported, and the model reads {', '.join(texts)}. Fit it "
            "without that, or declare it a category."
        )
    from outfold.storage.onnx_export import graph_of

    [learner] = stack.members[members[0]]
    assert isinstance(learner, FittedLearner)
    with replacing(path) as draft:
        draft.write_bytes(graph_of(stack, stack.encoder, learner).SerializeToString())
