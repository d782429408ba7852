"""The workflow of Jen Wadkins' "Simple Model Stacking, Explained and Automated", on her rows.

    python examples/king_county.py FOLDER    # holds article_train.csv and article_test.csv

She reports a test MAE of $53,130 for a linear SVR, and $47,205 for her stack. This uses the raw
columns in place of her engineered features, and LinearSVR in place of the far slower SVR.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVR
from xgboost import XGBRegressor

from outfold import StackerRegressor, StackSearchRegressor

warnings.simplefilter("ignore", ConvergenceWarning)
train, test = (pd.read_csv(Path(sys.argv[1], f"article_{part}.csv")) for part in ("train", "test"))
encoder = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["zipcode"]),
    ("drop", ["id", "date", "price"]),
    remainder=StandardScaler(),
)
X, X_test = encoder.fit_transform(train), encoder.transform(test)
models = {
    "svr": LinearSVR(C=10, epsilon=0.05, loss="squared_epsilon_insensitive", dual=False),
    "ridge": Ridge(tol=0.001),
    "knn": KNeighborsRegressor(11),
    "linear": LinearRegression(),
    "xgb": XGBRegressor(
        n_estimators=1000, max_depth=7, learning_rate=0.1, min_child_weight=5,
        colsample_bytree=0.4, reg_lambda=50,
    ),
}  # fmt: skip

search = StackSearchRegressor(models, scoring="neg_mean_absolute_error", target_transform="log")
search.fit(X, train["price"])
print(search.stacks_.to_string(), search.verdict_, sep="\n\n", end="\n\n")


def on_log_price(model: object) -> TransformedTargetRegressor:
    return TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp).fit(
        X, train["price"]
    )


members = {name: models[name] for name in ("xgb", "linear", "knn")}
published = StackerRegressor(members, cv=10, blender=models["svr"], passthrough=True)
for title, model in {
    "SVR, unstacked": on_log_price(models["svr"]),
    "XGBoost, unstacked": on_log_price(models["xgb"]),
    "the article's stack": on_log_price(published),
    f"the search's stack ({search.best_meta_model_} over {', '.join(search.selected_)})": search,
}.items():
    pair = test["price"], model.predict(X_test)
    mae, rmse, r2 = mean_absolute_error(*pair), root_mean_squared_error(*pair), r2_score(*pair)
    print(f"MAE ${mae:,.0f}  RMSE ${rmse:,.0f}  R² {r2:.3f}  {title}")
