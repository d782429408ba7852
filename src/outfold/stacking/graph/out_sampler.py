"""`OutSamplerTransformer`: a model as a transformer whose training output is out of fold."""

from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from outfold.members.member import as_seed
from outfold.stacking.graph.base import GraphModel, default_settings
from outfold.stacking.graph.edges import SOURCE
from outfold.stacking.graph.nodes import Node, OOFSettings


class OutSamplerTransformer(TransformerMixin, GraphModel):
    """Turns a model into a transformer, for a `GraphPipeline` or any scikit-learn pipeline.

    Its columns are a regressor's predictions, or a classifier's probabilities (its margins, if
    it has none): `<ModelClass>__target` or `<ModelClass>__<label>`. Two classes give one column.

    Args:
        model: A classifier or a regressor.
        cv: A number of folds (shuffled; stratified for classes; whole groups if `groups` is
            given), a scikit-learn splitter, or `(train, test)` index pairs.
        random_state: Seeds the folds, and the model if it has no seed of its own.
        desired_output_type: "DataFrame", "NumpyArray" or "SparseArray". By default, a frame if
            `X` is one, and otherwise an array.
        columns_prefix: Puts `<prefix>__` in front of each column's name.
        n_jobs: The cores to use. -1 means all. In a graph, the graph's setting counts.
        cache, client: As for `StackerRegressor`.
        verbose: Show progress.

    Attributes:
        model_: A copy of `model`, fitted on all rows.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Ridge
        >>> from outfold import OutSamplerTransformer
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> OutSamplerTransformer(Ridge()).fit_transform(X, y).columns.tolist()
        ['Ridge__target']
    """

    def __init__(
        self,
        model: Any,
        cv: Any = 10,
        random_state: Any = 123,
        desired_output_type: str | None = None,
        columns_prefix: str | None = None,
        *,
        n_jobs: int | None = -1,
        cache: Any = None,
        client: Any = None,
        verbose: int = 0,
    ) -> None:
        self.model = model
        self.cv = cv
        self.random_state = random_state
        self.desired_output_type = desired_output_type
        self.columns_prefix = columns_prefix
        self.n_jobs = n_jobs
        self.cache = cache
        self.client = client
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train the model on all rows."""
        arguments = {"sample_weight": sample_weight, "groups": groups}
        self._train(X, y, arguments, as_seed(self.random_state), needs_output=False)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Any:
        """Train on all rows, and return OOF predictions: NaN where no fold covers a row."""
        arguments = {"sample_weight": sample_weight, "groups": groups}
        return self._train(X, y, arguments, as_seed(self.random_state), needs_output=True)

    def transform(self, X: Any) -> Any:
        """Predict new rows with the model that was trained on all rows."""
        with default_settings():
            return self._last.output(self._into_last(X))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the prediction columns."""
        self._input_names(input_features)
        return np.array(self._last.names_out, dtype=object)

    def set_params(self, **parameters: Any) -> Self:
        """Set its own parameters, and the model's as `model__<parameter>`."""
        own = self.get_params(deep=False)
        if unknown := [key for key in parameters if key.partition("__")[0] not in own]:
            raise ValueError(
                f"Invalid parameter {unknown[0]!r} for OutSamplerTransformer, which has "
                f"{list(own)}. To reach the model inside it, write 'model__{unknown[0]}'."
            )
        return super().set_params(**parameters)

    @property
    def model_(self) -> Any:
        return self._last.estimator

    def as_node(self, name: str, parents: tuple[str, ...], title: str = "Node") -> Node:
        """This transformer as a graph fits it."""
        oof = OOFSettings(self.cv, self.random_state, self.desired_output_type, self.columns_prefix)
        return Node(name, self.model, parents, True, oof, title)

    def _nodes(self) -> dict[str, Node]:
        name = getattr(self.model, "__name__", type(self.model).__name__)
        return {name: self.as_node(name, (SOURCE,), "Model")}

    def _named_models(self) -> dict[str, Any]:
        return {}
