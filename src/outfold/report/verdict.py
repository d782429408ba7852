"""The top of the page: the honest score, beside the best member and a trivial baseline."""

from dataclasses import dataclass, field, replace

import numpy as np

from outfold.core.estimates import Estimate
from outfold.core.links import LOG
from outfold.core.metrics import Metric, Predictions
from outfold.core.objectives import SquaredError
from outfold.core.tasks import Classification, Regression
from outfold.ensemble.result import CLEAR_MARGIN, FitResult, figure, verdict
from outfold.inspection.model import measured
from outfold.report.model import ReportedModel, ScoredRows

_NO_BETTER = "The model is not clearly better than this trivial guess. Do not rely on it."


@dataclass(frozen=True)
class Score:
    """`value` is as people read it, never negated."""

    title: str
    detail: str
    value: float
    se: float = np.nan


@dataclass(frozen=True)
class Verdict:
    sentence: str
    metric: Metric
    basis: str = ""
    scores: list[Score] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    weighted: bool = False


def reach_verdict(
    reported: ReportedModel, test: ScoredRows | None, training: ScoredRows | None
) -> Verdict:
    rows = test
    if test and (stack := measured(reported.metric, test.data, test.stack)):
        found = _on_test_rows(reported, test, stack)
    else:
        found, rows = _on_training_rows(reported, training), training
        if test:
            found.cautions.append(
                f"{reported.metric.label} cannot be computed on the test rows: they may be too "
                "few, all of one class, or hold a value that it cannot take."
            )
    if rows is not None and rows is test:  # Or else the fit's own verdict has them.
        found.cautions.extend(f"In training: {s}" for s in reported.result.sentences_on_new())
    found.cautions.extend(reported.result.profile.cautions())
    return replace(found, weighted=rows is not None and rows.data.weights is not None)


def _on_test_rows(reported: ReportedModel, test: ScoredRows, stack: Estimate) -> Verdict:
    metric = reported.metric
    scores = [Score("Stack", metric.label, metric.shown(stack.score), stack.se)]
    sentence = f"The model's {metric.label} is {figure(scores[0].value)}"
    sentence += f" ± {figure(stack.se, 2)}." if stack.se > 0 else "."
    if rival := _best_member(reported, test):
        name, best = rival
        alone = len(test.members) == 1 and np.allclose(test.stack.block, test.members[name].block)
        sentence = verdict(metric, stack, name, best, name if alone else None)
        overall = reported.is_graph or name == next(iter(reported.result.scored_members))
        title = "Best single member" if overall else "Best member in use"
        scores.append(Score(title, name, metric.shown(best.score)))
    cautions = []
    if _repeats_training_rows(reported, test):
        cautions.append(
            "The test rows have the same targets as the training rows, in the same order. If "
            "they are the training rows, every figure that rests on them is far too good."
        )
    if baseline := _baseline(metric, test):
        guess, trivial = baseline
        sentence = _with_baseline(sentence, guess, metric.shown(trivial.score))
        scores.append(Score("Trivial baseline", guess, metric.shown(trivial.score)))
        cautions += [] if stack.beats(trivial, CLEAR_MARGIN) else [_NO_BETTER]
    return Verdict(sentence, metric, test.basis, scores, cautions)


def _on_training_rows(reported: ReportedModel, training: ScoredRows | None) -> Verdict:
    result, metric = reported.result, reported.metric
    if reported.is_graph:
        sentence = "A graph is not scored while it is fitted, so it has no score without test rows."
        return Verdict(sentence, metric)
    metric = reported.fitted_metric
    name, entry = next(iter(result.scored_members.items()))
    value, best = metric.shown(result.score), metric.shown(entry.score)
    scores = [
        Score("Stack", metric.label, value, result.score_se),
        Score("Best single member", name, best),
    ]
    sentence = result.verdict or _stackers_sentence(metric, value, name, best)
    cautions = []
    if training and (baseline := _baseline(metric, training)):
        guess, trivial = baseline
        sentence = _with_baseline(sentence, guess, metric.shown(trivial.score))
        scores.append(Score("Trivial baseline", guess, metric.shown(trivial.score)))
        # The fit's own error allows for groups and time order, which these rows no longer show.
        if result.score - trivial.score <= CLEAR_MARGIN * np.nan_to_num(result.score_se):
            cautions.append(_NO_BETTER)
    return Verdict(sentence, metric, training_basis(result), scores, cautions)


def training_basis(result: FitResult) -> str:
    """The rows that the leaderboard's scores rest on."""
    if result.held_out and result.search and result.search.n_clean_rows:
        return result.score_basis
    if result.oof is None:
        return "made-up rows, by how far the compact model is from the full stack"
    n_rows = result.covered.sum()
    return f"{n_rows:,} training rows, each predicted by models that were fitted without it"


def _stackers_sentence(metric: Metric, value: float, name: str, best: float) -> str:
    theirs = f"its best member, {name} ({figure(best)})"
    if np.isnan(value):
        return (
            f"Without test rows, a stack under a meta model has no honest {metric.label} "
            f"to set beside {theirs}."
        )
    return f"The stack scores {metric.label} {figure(value)}, beside {theirs}."


def _with_baseline(sentence: str, guess: str, value: float) -> str:
    first, stop, rest = sentence.partition(". The ")
    return f"{first.removesuffix('.')}; {guess} scores {figure(value)}{stop or '.'}{rest}"


def _best_member(reported: ReportedModel, test: ScoredRows) -> tuple[str, Estimate] | None:
    """The member in use that led at the fit. A graph has no such ranking, so the rows decide."""
    names = list(test.members)[: None if reported.is_graph else 1]
    return _best_of(reported.metric, test, {name: test.members[name] for name in names})


def _baseline(metric: Metric, rows: ScoredRows) -> tuple[str, Estimate] | None:
    """One guess for every row. It is taken from these very rows, which only makes it stronger."""
    if metric.refusal(rows.data.target, str):
        return None
    guesses = {
        f"always guessing {name}": Predictions(np.tile(constant, (len(rows.data), 1)))
        for name, constant in _constants(metric, rows).items()
    }
    best = _best_of(metric, rows, guesses)
    if best and not metric.lower_is_better and abs(best[1].score) < 1e-12:
        return best[0], replace(best[1], score=0.0)  # The average's R², but for rounding.
    return best


def _constants(metric: Metric, rows: ScoredRows) -> dict[str, np.ndarray]:
    task, truth, weights = metric.task, rows.truth, rows.data.weights
    if isinstance(task, Regression):
        objective = metric.objective.for_target(truth)
        if objective.link is LOG and (truth.min() < 0 or not truth.any()):
            objective = SquaredError()
        # The link's cap is for a target whose mean is 1.
        unit = truth.mean() if objective.link is LOG else 1.0
        raw = objective.constant(objective.scale.invert(truth) / unit, rows.data.row_weights)
        return {objective.constant_name: objective.scale.apply(objective.link.apply(raw) * unit)}
    mean = np.average(truth, axis=0, weights=weights)
    if not isinstance(task, Classification):
        return {"the average": mean}
    # By F1, say, the rare class is the better guess.
    labels = task.classes if task.width == 1 else task.classes[[mean.argmax()]]
    certain = zip(labels, task.encode(labels), strict=True)
    return {f"“{label}”": block for label, block in certain} | {"the class shares": mean}


def _best_of(
    metric: Metric, rows: ScoredRows, candidates: dict[str, Predictions]
) -> tuple[str, Estimate] | None:
    scored = {name: measured(metric, rows.data, each) for name, each in candidates.items()}
    known = [(name, each) for name, each in scored.items() if each]
    return max(known, key=lambda pair: pair[1].score, default=None)


def _repeats_training_rows(reported: ReportedModel, test: ScoredRows) -> bool:
    """Where the profile has no hashes of the rows, as for sparse input, the targets may tell."""
    held, profile = reported.result.held_out, reported.result.profile
    if held is None or profile.row_hashes or len(test.data) != profile.n_rows:
        return False
    return np.array_equal(test.data.target[held.rows], held.target)
