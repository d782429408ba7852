import pickle

import numpy as np
import pytest
import sklearn
from catboost import CatBoostRegressor
from helpers import Spy, class_table, mixed_frame, regression_table
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from outfold import StackerClassifier, StackerRegressor

REGRESSORS = [("ridge", Ridge(tol=1e-12)), ("tree", DecisionTreeRegressor(max_depth=3))]
CLASSIFIERS = [("logit", LogisticRegression()), ("tree", DecisionTreeClassifier(max_depth=3))]

OOF_DIFFERS = "fit_transform gives OOF values, which must differ from transform's"


def expected_failures(estimator):
    if not getattr(estimator, "passthrough", False):
        return {}
    return {
        "check_transformer_general": OOF_DIFFERS,
        "check_transformer_data_not_an_array": OOF_DIFFERS,
    }


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [
        StackerRegressor(REGRESSORS, cv=3),
        StackerRegressor(REGRESSORS, cv=3, blender=Ridge(tol=1e-12), passthrough=True),
        StackerClassifier(CLASSIFIERS, cv=3),
        StackerClassifier(CLASSIFIERS, cv=3, blender=LogisticRegression(), refit=False),
    ],
    expected_failed_checks=expected_failures,
)
def test_common_checks(estimator, check):
    check(estimator)


def test_grid_search_reaches_members_by_name():
    X, y = regression_table()
    grid = {"ridge__alpha": [1e9, 1.0], "tree": ["drop", DecisionTreeRegressor(max_depth=1)]}
    search = GridSearchCV(StackerRegressor(REGRESSORS, cv=3), grid, cv=3).fit(X, y)
    assert search.best_params_["ridge__alpha"] == 1.0
    assert len(set(search.cv_results_["mean_test_score"])) >= 3


def test_set_params_leaves_the_users_models_alone():
    ridge = Ridge()
    models = [ridge, Lasso(), Ridge(2.0)]
    stacker = StackerRegressor(models).set_params(ridge__alpha=5.0, lasso=Ridge(7.0))
    assert [stacker.get_params()[f"{n}__alpha"] for n in ("ridge", "lasso", "ridge_2")] == [5, 7, 2]
    assert ridge.alpha == 1.0
    assert isinstance(models[1], Lasso)
    with pytest.raises(ValueError, match=r"'rige__alpha'.*\['ridge', 'lasso', 'ridge_2'\]"):
        stacker.set_params(rige__alpha=1)


def test_pipeline_cross_validation_and_pickle():
    X, y = class_table()
    pipeline = make_pipeline(StandardScaler(), StackerClassifier(CLASSIFIERS))
    assert cross_val_score(pipeline, X, y, cv=3, scoring="roc_auc").mean() > 0.75
    restored = pickle.loads(pickle.dumps(pipeline.fit(X, y)))
    assert_allclose(restored.predict_proba(X), pipeline.predict_proba(X))


def test_a_catboost_member_with_a_list_of_categories_clones():
    X, y = mixed_frame()
    cat = CatBoostRegressor(iterations=30, cat_features=["colour", "note"])
    stacker = clone(StackerRegressor([cat, make_pipeline(cat)], cv=3)).fit(X, y)
    assert stacker.score(X, y) > 0.8
    assert not cat.is_fitted()


def test_weights_and_groups_need_no_setup_with_metadata_routing(spied):
    X, y = regression_table()
    weights, groups = np.abs(y), np.arange(len(y)) % 10
    stacker = StackerRegressor([make_pipeline(StandardScaler(), Spy())], cv=3, n_jobs=1)
    with sklearn.config_context(enable_metadata_routing=True):
        metadata = {"sample_weight": weights, "groups": groups}
        scores = cross_val_score(stacker, X, y, cv=GroupKFold(2), params=metadata)
    assert np.isfinite(scores).all()
    assert len(spied) == 8
    for spy in spied:
        assert_allclose(spy.weights_, np.abs(spy.y_))
        assert len(spy.y_) % 20 == 0  # Whole groups.


def test_set_output_names_the_columns():
    X, y = class_table(3)
    stacker = StackerClassifier(CLASSIFIERS, blender=LogisticRegression())
    out = clone(stacker.set_output(transform="pandas")).fit_transform(X, y)
    assert list(out) == [f"{name}__{label}" for name in ("logit", "tree") for label in range(3)]
