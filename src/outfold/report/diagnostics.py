"""Where the predictions are right and wrong, and how alike the members' errors are."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn.metrics import auc, roc_curve

from outfold.core.decisions import ClassWeights, CutPoints, Threshold
from outfold.core.objectives import Pinball
from outfold.core.tasks import Classification, Regression, classes_compete, is_binary
from outfold.ensemble.result import figure
from outfold.report import plots
from outfold.report.model import ReportedModel, ScoredRows

_SHORT_LABEL = 5
_MAX_TARGETS = 4
_MAX_CLASSES = 10
_MAX_BINS, _ROWS_PER_BIN = 10, 30
_MAX_MEMBERS = 10


@dataclass(frozen=True, eq=False)
class Grid:
    """A square table whose rows and columns have the same `labels`. `shades` run from 0 to 1."""

    labels: list[str]
    values: np.ndarray
    shades: np.ndarray

    @property
    def keys(self) -> list[str] | None:
        """Letters to head the columns, where the labels would make them too wide for a phone."""
        room = max(_SHORT_LABEL, 30 // len(self.labels))
        if max(map(len, self.labels)) <= room:
            return None
        return [chr(ord("A") + position) for position in range(len(self.labels))]


@dataclass(frozen=True)
class Plot:
    """`legend` holds a colour, a user's label and a figure for each line."""

    title: str
    image: str
    caption: str
    legend: list[tuple[str, str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Diagnostics:
    basis: str
    plots: list[Plot]
    notes: list[str]
    confusion: Grid | None = None
    accuracy: float = np.nan


def diagnose(reported: ReportedModel, rows: ScoredRows, targets: list[str]) -> Diagnostics:
    """`targets` names each column of a target that has several."""
    weighted = rows.data.weights is not None
    notes = ["Each row counts once here, whatever its weight."] * weighted
    if isinstance(reported.task, Regression):
        return _of_numbers(reported, rows, targets, notes)
    return _of_classes(reported, rows, targets, notes)


def _of_numbers(
    reported: ReportedModel, rows: ScoredRows, targets: list[str], notes: list[str]
) -> Diagnostics:
    drawn = []
    columns = zip(rows.stack.block.T[:_MAX_TARGETS], rows.truth.T, targets, strict=False)
    for predicted, actual, name in columns:
        which = f": {name}" if len(targets) > 1 else ""
        least, most = min(predicted.min(), actual.min()), max(predicted.max(), actual.max())
        log = reported.log and least > 0 and most > 10 * least
        half, most_rows = np.quantile(np.abs(actual - predicted), [0.5, 0.9])
        drawn += [
            Plot(
                f"Predicted against actual{which}",
                plots.predicted_against_actual(predicted, actual, log),
                "Each dot is a row. A perfect model would put them all on the dashed line."
                + " Both axes are logarithmic." * bool(log),
            ),
            Plot(
                f"Residuals{which}",
                plots.residuals(predicted, actual, log),
                f"Half of the rows are predicted to within {figure(half, 3)}, and nine in ten to "
                f"within {figure(most_rows, 3)}. Above the line, the prediction was too low.",
            ),
        ]
    if isinstance(objective := reported.metric.own_objective, Pinball):
        under = np.mean(rows.truth <= rows.stack.block)
        notes.append(
            f"The model predicts a quantile: {100 * objective.level:g}% of the actual values "
            f"should lie under their predictions, and {under:.1%} do."
        )
    if len(rows.data) > plots.MAX_POINTS:
        notes.append(f"The dots are a random sample of {plots.MAX_POINTS:,} rows.")
    if len(targets) > _MAX_TARGETS:
        notes.append(f"These are the first {_MAX_TARGETS} of {len(targets)} targets.")
    return Diagnostics(rows.basis, drawn, notes)


def _of_classes(
    reported: ReportedModel, rows: ScoredRows, targets: list[str], notes: list[str]
) -> Diagnostics:
    task, truth, predicted = reported.task, rows.truth, rows.stack
    labels = task.column_labels() if isinstance(task, Classification) else targets
    if is_binary(task) and reported.metric.positive == 0:
        truth, predicted, labels = 1 - truth, predicted.flipped(task), [str(task.classes[0])]

    ranking = predicted.block if predicted.margins is None else predicted.margins
    drawn = [roc] if (roc := _roc(truth, ranking, labels)) else []
    if not roc:
        notes.append("There is no ROC curve, since these rows are all of one class.")
    if reported.gives_probabilities:
        drawn.append(_calibration(truth, predicted.block, labels, classes_compete(task)))
    else:
        notes.append("There is no calibration plot, since this model gives no probabilities.")
    notes += _decision_notes(reported)

    if isinstance(task, Classification):
        actual, decided = task.codes(rows.data.target), task.codes(rows.decisions)
        names = [str(label) for label in task.classes]
        if len(names) > _MAX_CLASSES:
            notes.append("The matrix's last cell includes mix-ups among the other classes.")
    else:
        actual, decided = (each.astype(int).ravel() for each in (truth, rows.decisions))
        names = ["no", "yes"]
        notes.append("The confusion matrix counts every label of every row.")
    accuracy = float(np.mean(actual == decided))
    return Diagnostics(rows.basis, drawn, notes, confusion(actual, decided, names), accuracy)


def _decision_notes(reported: ReportedModel) -> list[str]:
    decision, model = reported.decision, reported.model
    if isinstance(decision, Threshold):
        cut = f"its probability is above {model.threshold_:.1%}"
        return [f"The model predicts “{model.pos_label_}” where {cut}."]
    tuned = f"That was tuned for {reported.metric.label} on the training rows."
    if isinstance(decision, ClassWeights):
        return [f"The model picks a class by its probability times a class weight. {tuned}"]
    if isinstance(decision, CutPoints):
        return [f"The model picks a class by cut points on its expected rank. {tuned}"]
    return []


def _roc(truth: np.ndarray, ranking: np.ndarray, labels: list[str]) -> Plot | None:
    counts = truth.sum(axis=0)
    usable = [k for k in np.argsort(-counts, kind="stable") if 0 < counts[k] < len(truth)]
    shown = sorted(usable[: len(plots.COLOURS)])
    if not shown:
        return None
    curves = [roc_curve(truth[:, k], ranking[:, k])[:2] for k in shown]
    legend = [
        (colour, labels[k], f"AUC {auc(*curve):.3f}")
        for colour, k, curve in zip(plots.COLOURS, shown, curves, strict=False)
    ]
    caption = "The nearer to the top left corner, the better. The dashed line is chance."
    if len(labels) > 1:
        which = "Each class" if len(shown) == len(labels) else f"The {len(shown)} commonest, each"
        caption = f"{which} against the rest. {caption}"
    return Plot("ROC curve", plots.roc(curves), caption, legend)


def _calibration(truth: np.ndarray, block: np.ndarray, labels: list[str], compete: bool) -> Plot:
    about = f"“{labels[0]}”" if len(labels) == 1 else "each label"
    if compete:
        likeliest = block.argmax(axis=1, keepdims=True)
        truth, block = (np.take_along_axis(each, likeliest, axis=1) for each in (truth, block))
        about = "the likeliest class"
    return Plot(
        "Calibration",
        plots.calibration(*calibration_points(truth.ravel(), block.ravel())),
        f"Rows are grouped by the probability given to {about}. On the dashed line, what is "
        "given 70% happens 70% of the time.",
    )


def calibration_points(happened: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean probability and outcome in bins of equal count. Ties stay in one bin."""
    n_bins = int(np.clip(len(given) // _ROWS_PER_BIN, 2, _MAX_BINS))
    bins = np.searchsorted(np.quantile(given, np.linspace(0, 1, n_bins + 1))[1:-1], given)
    bins = np.unique(bins, return_inverse=True)[1]
    counts = np.bincount(bins)
    return np.bincount(bins, given) / counts, np.bincount(bins, happened) / counts


def confusion(actual: np.ndarray, decided: np.ndarray, labels: list[str]) -> Grid:
    """Counts by actual and predicted class. Of many classes, the rarest share a row."""
    place = np.arange(len(labels))
    if len(labels) > _MAX_CLASSES:
        by_count = np.argsort(-np.bincount(actual, minlength=len(labels)), kind="stable")
        common = np.sort(by_count[: _MAX_CLASSES - 1])
        place = np.full(len(labels), len(common))
        place[common] = np.arange(len(common))
        labels = [*(labels[k] for k in common), f"the other {len(labels) - len(common)} classes"]
    counts = np.zeros((len(labels), len(labels)), dtype=int)
    np.add.at(counts, (place[actual], place[decided]), 1)
    return Grid(labels, counts, counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))


@dataclass(frozen=True)
class ErrorCorrelation:
    basis: str
    grid: Grid
    n_members: int

    @property
    def least_alike(self) -> tuple[str, str, float] | None:
        values = self.grid.values + np.tril(np.full(self.grid.values.shape, np.nan))
        if np.isnan(values).all():
            return None
        first, second = np.unravel_index(np.nanargmin(values), values.shape)
        return self.grid.labels[first], self.grid.labels[second], values[first, second]


def error_correlation(*candidates: ScoredRows | None) -> ErrorCorrelation | None:
    """The correlation of errors, on the first rows for which two members' output is known."""
    rows = next((each for each in candidates if each and len(each.members) > 1), None)
    if rows is None:
        return None
    truth = rows.truth
    # Or the target with the largest units would drown the others.
    spread = truth.std(axis=0) if isinstance(rows.data.task, Regression) else np.ones(1)
    names = list(rows.members)[:_MAX_MEMBERS]
    errors = {
        name: ((rows.members[name].block - truth) / np.where(spread > 0, spread, 1)).ravel()
        for name in names
    }
    values = pd.DataFrame(errors).corr().to_numpy()
    # Errors nearly always agree a good deal. The cube spreads out the top of the range.
    shades = np.nan_to_num(values).clip(0, 1) ** 3
    return ErrorCorrelation(rows.basis, Grid(names, values, shades), len(rows.members))
