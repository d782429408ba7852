"""What LightGBM, XGBoost and CatBoost each need, without importing any of them."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import pandas as pd

from outfold.tables.containers import arrow_words


class Booster(ABC):
    """Each tuple holds a parameter's main name, then its aliases."""

    threads: ClassVar[tuple[str, ...]]
    seeds: ClassVar[tuple[str, ...]]
    rounds: ClassVar[tuple[str, ...]]
    patience: ClassVar[tuple[str, ...]]
    needs_label_codes = False

    @abstractmethod
    def validation_arguments(self, X: Any, y: Any, weights: Any) -> dict[str, Any]:
        """The fit arguments that hand over validation rows."""

    @abstractmethod
    def best_rounds(self, model: Any) -> int: ...

    def stops_early(self, model: Any) -> bool:
        return any(_given(model, self.patience).values())

    def refit_settings(self, model: Any) -> dict[str, Any]:
        """Parameters that train to where the fitted `model` stopped, with no validation rows."""
        round_names = _given(model, self.rounds) or self.rounds[:1]
        no_stopping = dict.fromkeys(_given(model, self.patience))
        return no_stopping | dict.fromkeys(round_names, self.best_rounds(model))

    def seed(self, model: Any, seed: int) -> None:
        if not _given(model, self.seeds):
            model.set_params(**{self.seeds[0]: seed})

    def limit_threads(self, model: Any, threads: int) -> None:
        for name, asked in (_given(model, self.threads) or {self.threads[0]: -1}).items():
            if not 0 < asked <= threads:
                model.set_params(**{name: threads})

    def quieten(self, model: Any) -> None:  # noqa: B027
        """Stop the printing and the files that the user did not ask for."""

    def check(self, X: Any) -> None:  # noqa: B027
        """Refuse a table on which the library would end the whole process."""

    def prepare(self, X: Any) -> Any:
        """Adjust a table before the model predicts it."""
        return X


class LightGBM(Booster):
    threads = ("n_jobs", "num_threads", "num_thread", "nthread", "nthreads")
    seeds = ("random_state", "seed", "random_seed")
    rounds = (
        *("n_estimators", "num_iterations", "num_iteration", "n_iter", "num_trees", "num_tree"),
        *("num_rounds", "num_round", "nrounds", "num_boost_round", "max_iter"),
    )
    patience = (
        "early_stopping_round",
        "early_stopping_rounds",
        "early_stopping",
        "n_iter_no_change",
    )

    def validation_arguments(self, X: Any, y: Any, weights: Any) -> dict[str, Any]:
        weighted = {} if weights is None else {"eval_sample_weight": [weights]}
        # Not `eval_y`, its successor: LightGBM 4.7 fails to encode the class labels in that.
        return {"eval_set": [(X, y)], **weighted}

    def best_rounds(self, model: Any) -> int:
        return int(model.best_iteration_ or model.n_iter_)

    def quieten(self, model: Any) -> None:
        if not _given(model, ("verbose", "verbosity")):
            model.set_params(verbose=-1)

    def check(self, X: Any) -> None:
        if words := arrow_words(X):
            raise TypeError(
                f"LightGBM cannot take the column {words[0]!r} of a polars or Arrow table, which "
                "holds no plain numbers. Encode it, or pass pandas with the dtype 'category'."
            )


class XGBoost(Booster):
    threads = ("n_jobs", "nthread")
    seeds = ("random_state", "seed")
    rounds = ("n_estimators",)
    patience = ("early_stopping_rounds",)
    needs_label_codes = True

    def validation_arguments(self, X: Any, y: Any, weights: Any) -> dict[str, Any]:
        weighted = {} if weights is None else {"sample_weight_eval_set": [weights]}
        return {"eval_set": [(X, y)], "verbose": False, **weighted}

    def best_rounds(self, model: Any) -> int:
        return int(model.best_iteration) + 1

    def stops_early(self, model: Any) -> bool:
        return super().stops_early(model) or any(map(_is_stopper, model.callbacks or ()))

    def refit_settings(self, model: Any) -> dict[str, Any]:
        others = [callback for callback in model.callbacks or () if not _is_stopper(callback)]
        return super().refit_settings(model) | {"callbacks": others or None}


class CatBoost(Booster):
    threads = ("thread_count",)
    seeds = ("random_seed", "random_state")
    rounds = ("iterations", "n_estimators", "num_boost_round", "num_trees")
    patience = ("early_stopping_rounds", "od_wait", "od_type", "od_pval", "use_best_model")

    def validation_arguments(self, X: Any, y: Any, weights: Any) -> dict[str, Any]:
        return {"eval_set": (X, y)}

    def best_rounds(self, model: Any) -> int:
        return int(model.get_best_iteration()) + 1

    def refit_settings(self, model: Any) -> dict[str, Any]:
        # Its default rate depends on the number of rounds, which the refit changes.
        rate = {} if _given(model, ("eta",)) else {"learning_rate": model.learning_rate_}
        return super().refit_settings(model) | rate

    def quieten(self, model: Any) -> None:
        if not _given(model, ("verbose", "silent", "logging_level")):
            model.set_params(verbose=False)
        if not _given(model, ("allow_writing_files", "train_dir")):
            model.set_params(allow_writing_files=False)

    def prepare(self, X: Any) -> Any:
        """The schema makes an unseen level missing, and CatBoost refuses that in a category."""
        if not isinstance(X, pd.DataFrame):
            return X
        X = X.copy(deep=False)
        for name in X.select_dtypes("category"):
            if X[name].hasnans:
                X[name] = X[name].astype(object).fillna("(unseen)")
        return X


_BOOSTERS: dict[str, Booster] = {
    "lightgbm": LightGBM(),
    "xgboost": XGBoost(),
    "catboost": CatBoost(),
}


def booster_of(estimator: Any) -> Booster | None:
    libraries = (base.__module__.partition(".")[0] for base in type(estimator).__mro__)
    return next((_BOOSTERS[library] for library in libraries if library in _BOOSTERS), None)


def _given(model: Any, names: tuple[str, ...]) -> dict[str, Any]:
    parameters = model.get_params()
    return {name: parameters[name] for name in names if parameters.get(name) is not None}


def _is_stopper(callback: Any) -> bool:
    return type(callback).__name__ == "EarlyStopping"
