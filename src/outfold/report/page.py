"""`write_report`: gather the sections, and fill in the page."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outfold.core.dataset import columns_for
from outfold.core.tasks import Classification
from outfold.ensemble.result import figure
from outfold.ensemble.stack import for_one_table
from outfold.guest import as_guest
from outfold.inspection.drift import drift
from outfold.inspection.evaluation import evaluate
from outfold.report.diagnostics import diagnose, error_correlation
from outfold.report.importance import reliance
from outfold.report.model import ReportedModel, ScoredRows
from outfold.report.tables import blend_steps, column_readings, leaderboard, meta_paths
from outfold.report.verdict import reach_verdict
from outfold.stacking.base import parts_of
from outfold.tables.containers import column_names
from outfold.tables.writing import check_writable, replacing


@as_guest
def write_report(
    model: Any,
    path: str | os.PathLike[str],
    X_test: Any = None,
    y_test: Any = None,
    *,
    sample_weight: Any = None,
) -> None:
    """Write one HTML page on a fitted model. It opens offline, and holds no script.

    An AutoStack of several targets gets one report after another, on the same page.

    Args:
        model: A fitted AutoStack, Blend, StackSearch, Stacker or GraphPipeline.
        path: The file to write. One that exists is replaced only by a complete page.
        X_test, y_test: Rows that the model was not trained on. Without them, the page shows
            what the fit itself measured, and says which sections need them.
        sample_weight: A weight for each test row, in every score.

    Examples:
        >>> from pathlib import Path
        >>> from sklearn.datasets import load_diabetes
        >>> from sklearn.linear_model import Lasso, Ridge
        >>> from outfold import StackerRegressor, write_report
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> stack = StackerRegressor([Ridge(), Lasso()]).fit(X[:300], y[:300])
        >>> write_report(stack, "report.html", X[300:], y[300:])
        >>> "142 test rows" in Path("report.html").read_text("utf-8")
        True
    """
    parts = {name: ReportedModel.of(part) for name, part in parts_of(model).items()}
    check_writable(Path(path))
    values = dict.fromkeys(parts, y_test)
    if len(parts) > 1 and y_test is not None:
        values = columns_for(list(parts), y_test)
    bodies, titles = [], []
    for number, (name, reported) in enumerate(parts.items()):
        tested = ReportedModel.of(for_one_table(reported.model))
        test = ScoredRows.from_test_rows(tested, X_test, values[name], sample_weight)
        scores = test and evaluate(tested.model, test.data.X, test.data.target, test.data.weights)
        targets = _target_names(reported, y_test) if len(parts) == 1 else [_named(name)]
        sections = _sections(reported, test, targets)
        titles.append(sections["target"])
        suffix = f"-{number + 1}" * bool(number)
        bodies.append(_template("body.html").render(sections, comparison=scores, suffix=suffix))
    page = _template("page.html").render(
        bodies=bodies, target=", ".join(titles), kind=type(model).__name__
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def _sections(
    reported: ReportedModel, test: ScoredRows | None, targets: list[str]
) -> dict[str, Any]:
    model, training = reported.model, ScoredRows.from_training_rows(reported)
    rows = test or training
    return {
        "reported": reported,
        "result": reported.result,
        "target": ", ".join(targets) if len(targets) <= 3 else f"{len(targets)} targets",
        "test": test,
        "rows": rows,
        "verdict": reach_verdict(reported, test, training),
        "drawing": model.to_svg(),
        "leaderboard": leaderboard(reported, test),
        "meta_paths": meta_paths(reported),
        "blend_steps": blend_steps(reported, rows),
        "likeness": error_correlation(test, training),
        "diagnostics": rows and diagnose(reported, rows, targets),
        "importance": test and reliance(reported, test),
        "columns": column_readings(reported),
        "drift": drift(model, test.data.X) if test and reported.result.profile.spreads else None,
    }


def _target_names(reported: ReportedModel, y: Any) -> list[str]:
    """A name for each column of the target, or none if its one column has no name."""
    task, names = reported.task, column_names(y)
    if task.width > 1 and not isinstance(task, Classification):
        return [str(name) for name in names or (f"target {k}" for k in range(task.width))]
    source = reported.result.profile.source
    name = source.targets[0] if source else getattr(y, "name", None)
    return [str(name or (names or [""])[0])]


def _named(target: Any) -> str:
    return f"target {target}" if isinstance(target, int) else str(target)


def _template(name: str) -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("outfold.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": _figure, "like": _like, "percent": _percent}
    environment.filters["count"] = "{:,}".format
    environment.tests["known"] = pd.notna
    return environment.get_template(name)


def _figure(value: float, digits: int = 4) -> str:
    return "" if np.isnan(value) else figure(value + 0.0, digits).replace("-", "\N{MINUS SIGN}")


def _like(value: float, largest: float) -> str:
    """With as many decimals as give `largest` three digits, so that a column lines up."""
    decimals = max(0, 2 - int(np.floor(np.log10(abs(largest) or 1))))
    return "" if np.isnan(value) else f"{value:z,.{decimals}f}".replace("-", "\N{MINUS SIGN}")


def _percent(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.1%}"
