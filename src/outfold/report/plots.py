"""The plots, as images to embed.

They hold only numbers and our own words. Users' names go in the HTML around them, where they
wrap, can be copied, show in any script and are never taken for mathtext.
"""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np

# Told apart with any kind of colour blindness.
COLOURS = ("#2563a8", "#d98613", "#1b9470", "#b8558f", "#56b4e9", "#4b5563")
MAX_POINTS = 5000
_INK, _GRID, _GUIDE = "#4b5563", "#e8eaee", "#8b93a1"
_FONT_SIZE = 9


def predicted_against_actual(predicted: np.ndarray, actual: np.ndarray, log: bool) -> str:
    axes = _axes("Predicted", "Actual")
    _scatter(axes, predicted, actual)
    ends = [min(predicted.min(), actual.min()), max(predicted.max(), actual.max())]
    _guide(axes, ends, ends)
    if log:
        _log_scale(axes, "x", ends[1] / ends[0])
        _log_scale(axes, "y", ends[1] / ends[0])
    return _image(axes)


def residuals(predicted: np.ndarray, actual: np.ndarray, log: bool) -> str:
    axes = _axes("Predicted", "Actual \N{MINUS SIGN} predicted")
    _scatter(axes, predicted, actual - predicted)
    _guide(axes, [predicted.min(), predicted.max()], [0, 0])
    if log:
        _log_scale(axes, "x", predicted.max() / predicted.min())
    return _image(axes)


def roc(curves: Sequence[tuple[np.ndarray, np.ndarray]]) -> str:
    axes = _share_axes("False alarms (false positive rate)", "Cases found (true positive rate)")
    for (false_alarms, found), colour in zip(curves, COLOURS, strict=False):
        axes.plot(false_alarms, found, color=colour, linewidth=1.7)
    return _image(axes)


def calibration(predicted: np.ndarray, observed: np.ndarray) -> str:
    axes = _share_axes("Predicted probability", "How often it came true")
    axes.plot(predicted, observed, "o-", color=COLOURS[0], linewidth=1.7, markersize=4.5)
    return _image(axes)


def _axes(x_label: str, y_label: str) -> Any:
    from matplotlib.figure import Figure

    axes = Figure(figsize=(4.2, 3.6), layout="constrained").add_subplot(facecolor="white")
    axes.set_xlabel(x_label, color=_INK, fontsize=_FONT_SIZE)
    axes.set_ylabel(y_label, color=_INK, fontsize=_FONT_SIZE)
    axes.spines[:].set_visible(False)
    axes.tick_params(which="both", length=0, labelcolor=_INK, labelsize=_FONT_SIZE)
    axes.locator_params(nbins=5, steps=[1, 2, 2.5, 5, 10])
    axes.grid(color=_GRID, linewidth=0.8)
    axes.set_axisbelow(True)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(_tick)
    return axes


def _share_axes(x_label: str, y_label: str) -> Any:
    axes = _axes(x_label, y_label)
    _guide(axes, [0, 1], [0, 1])
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(np.linspace(0, 1, 5))
        axis.set_major_formatter("{x:.0%}")
    return axes


def _scatter(axes: Any, x: np.ndarray, y: np.ndarray) -> None:
    shown = np.random.default_rng(0).permutation(len(x))[:MAX_POINTS]
    size, opacity = (16, 0.55) if len(shown) <= 600 else (8, 0.3)
    # As pixels, thousands of points make a far smaller file.
    axes.scatter(x[shown], y[shown], size, COLOURS[0], alpha=opacity, linewidths=0, rasterized=True)


def _guide(axes: Any, x: Sequence[float], y: Sequence[float]) -> None:
    axes.plot(x, y, color=_GUIDE, linewidth=1, linestyle=(0, (4, 3)))


def _log_scale(axes: Any, which: str, ratio: float) -> None:
    from matplotlib.ticker import LogLocator

    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)) if ratio < 200 else LogLocator(numticks=6))
    axis.set_major_formatter(_tick)
    axis.set_ticks([], minor=True)


def _tick(value: float, position: float) -> str:
    size, suffix = (1e6, "M") if 1e6 <= abs(value) < 1e12 else (1, "")
    return f"{value / size:,.9g}{suffix}".replace("-", "\N{MINUS SIGN}")


def _image(axes: Any) -> str:
    """As an image, an SVG keeps its ids and styles to itself."""
    svg = io.BytesIO()
    axes.figure.savefig(svg, format="svg", dpi=170, facecolor="white", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
