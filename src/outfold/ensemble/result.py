"""What a fit found, as one record. The report, the commands and the model file all read it.

Scores are in the scorer's sign, so higher is better. The frames show them as people read them.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from outfold.core.estimates import Estimate
from outfold.core.metrics import Metric
from outfold.core.tasks import Classification
from outfold.ensemble.combiners import Combiner
from outfold.ensemble.held_out import CrossFitted, HeldOut
from outfold.ensemble.novelty import ScoreOnNew
from outfold.ensemble.oof_table import in_users_units
from outfold.execution.jobs import OUT_OF_TIME, MemberRun
from outfold.tables.profile import Profile

# A difference within this many standard errors is reported as noise.
CLEAR_MARGIN = 2.0


@dataclass(frozen=True)
class Entry:
    """A row of the leaderboard. A figure that a leak can reach is a `selection_score`."""

    status: str
    score: float = np.nan
    selection_score: float = np.nan
    weight: float = np.nan
    time: float = np.nan

    def __post_init__(self) -> None:
        _unknown_if_infinite(self, "score", "selection_score")


@dataclass(frozen=True)
class RankedMetaModel:
    """Where a meta model ended up in a search. `baseline` is its score on the features alone."""

    meta_model: str
    members: list[str]
    selection_score: float
    baseline: float
    folds: int
    time: float
    status: str

    def __post_init__(self) -> None:
        _unknown_if_infinite(self, "selection_score", "baseline")


@dataclass(frozen=True)
class SearchStep:
    """A set of members that was tried under a meta model."""

    meta_model: str
    members: list[str]
    added: list[str]
    selection_score: float
    folds: int
    kept: bool

    def __post_init__(self) -> None:
        _unknown_if_infinite(self, "selection_score")


def _unknown_if_infinite(record: Any, *scores: str) -> None:
    """Minus infinity ranks a model last while choosing, but it is no result to report."""
    for name in scores:
        if np.isinf(getattr(record, name)):
            object.__setattr__(record, name, np.nan)


@dataclass(frozen=True)
class SearchResult:
    """`meta_model` is the winner's name, "blend", or None for a single member."""

    meta_model: str | None
    selected: list[str]
    ranking: list[RankedMetaModel]
    history: list[SearchStep]
    n_clean_rows: int


@dataclass(frozen=True)
class StackRecipe:
    """What the clock and the scores decided for one of AutoStack's stacks.

    `sizes` has, for each member, the limits at which time made it stop, and `repeats` its rounds
    of folds. `seconds` is the budget that the table was read for. `stand_ins` are the learners
    that were allowed for new entities and later dates.
    """

    sizes: dict[str, dict[str, float]]
    repeats: dict[str, int]
    n_folds: int
    combiner: str
    second_layer: bool
    loss: str | None
    seconds: float | None
    stand_ins: list[str]


@dataclass(frozen=True, eq=False)
class FitResult:
    """Every fitted model has one, as `result_`.

    A graph is not scored, so it has a `profile` and, if it predicts, a `metric`, and no more.
    Only AutoStack and a search, which chose their stacks, have a `verdict` and `held_out` rows.
    `oof` has the columns of the `oof_members`, in that order. `rules` are sentences on what the
    model was asked to obey. `quantiles` and `targets` have the result of each one's own stack.
    `on_new` has a score for each column in which later rows may be new.
    """

    profile: Profile
    metric: Metric | None = None
    entries: dict[str, Entry] = field(default_factory=dict)
    oof: pd.DataFrame | None = None
    oof_members: list[str] = field(default_factory=list)
    score_se: float = np.nan
    verdict: str | None = None
    notes: list[str] = field(default_factory=list)
    held_out: HeldOut | None = None
    search: SearchResult | None = None
    rules: list[str] = field(default_factory=list)
    quantiles: dict[float, "FitResult"] = field(default_factory=dict)
    targets: dict[Any, "FitResult"] = field(default_factory=dict)
    on_new: dict[Any, ScoreOnNew] = field(default_factory=dict)
    cross_fitted: CrossFitted | None = None
    recipe: StackRecipe | None = None

    @property
    def score(self) -> float:
        """The stack's honest score, or NaN if it has none."""
        return self.entries["stack"].score if self.entries else np.nan

    @property
    def score_on_new(self) -> dict[Any, float]:
        """For several targets, the mean."""
        parts = list(self.targets.values()) or [self]
        shared = [name for name in parts[0].on_new if all(name in part.on_new for part in parts)]
        return {n: float(np.mean([part.on_new[n].score for part in parts])) for n in shared}

    def sentences_on_new(self) -> list[str]:
        """Both scores, wherever they differ."""
        sentences = []
        for column, new in self.on_new.items():
            if new.differs and self.metric:
                ours, theirs = (figure(self.metric.shown(s)) for s in (self.score, new.score))
                seen, unseen = new.rows(column)
                label = self.metric.label
                sentences.append(f"The {label} is {ours} for {seen}, and {theirs} for {unseen}.")
        return sentences

    @property
    def scored_members(self) -> dict[str, Entry]:
        """The members that got all their folds, best first."""
        return {name: each for name, each in self.entries.items() if name in self.oof_members}

    @property
    def covered(self) -> np.ndarray:
        """True for the training rows that have OOF values."""
        assert self.oof is not None
        return self.oof.iloc[:, 0].notna().to_numpy(copy=True)

    def oof_blocks(self, rows: Any = slice(None)) -> dict[str, np.ndarray]:
        """Each member's OOF values for these training rows, in the target's units."""
        assert self.oof is not None
        blocks = np.hsplit(self.oof.iloc[rows].to_numpy(dtype=float), len(self.oof_members))
        return dict(zip(self.oof_members, blocks, strict=True))

    @property
    def oof_prediction(self) -> pd.Series | pd.DataFrame:
        """The stack's own, in the target's units. Of two classes, the second's probability."""
        if self.targets:
            return pd.concat({n: each.oof_prediction for n, each in self.targets.items()}, axis=1)
        own, held = self.cross_fitted, self.held_out
        if not own and held and self.oof is not None:  # Older files hold only these rows.
            own = CrossFitted.of(len(self.oof), held.rows, held.block)
        if not (own and self.metric and self.oof is not None):
            raise AttributeError(
                "This model has no honest score, and so no oof_prediction_. Get one from "
                "`out_of_fold([model], X, y)`."
            )
        task, index = self.metric.task, self.oof.index
        block = in_users_units(task, own.block)
        if task.width == 1:
            return pd.Series(block.ravel(), index, name="stack", copy=True)
        labels = task.classes if isinstance(task, Classification) else None
        return pd.DataFrame(block, index, labels, copy=True)

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        """Empty for a graph."""
        if not (self.metric and self.entries):
            return pd.DataFrame()
        frame = self._frame(Entry, self.entries.values(), "score", "selection_score")
        frame.insert(0, "metric", self.metric.label)
        frame["status"] = frame.pop("status")
        return frame.set_axis(pd.Index(list(self.entries), name="model"))

    @cached_property
    def stacks(self) -> pd.DataFrame:
        assert self.search
        frame = self._frame(RankedMetaModel, self.search.ranking, "selection_score", "baseline")
        return frame.set_index("meta_model")

    @cached_property
    def history(self) -> pd.DataFrame:
        assert self.search
        return self._frame(SearchStep, self.search.history, "selection_score")

    @cached_property
    def quantile_scores(self) -> pd.DataFrame:
        """Each level's pinball loss, and the share of rows that fell under it, out of sample."""
        rows = {}
        for level, each in self.quantiles.items():
            assert each.held_out and each.metric
            held, predicted = each.held_out, each.metric.task.decide(each.held_out.block)
            under = np.average(held.target <= predicted, weights=held.weights)
            rows[level] = {"pinball loss": -each.score, "se": each.score_se, "share under": under}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("quantile")

    @property
    def score_basis(self) -> str:
        """What `score` rests on."""
        if self.search and (n_rows := self.search.n_clean_rows):
            return f"{n_rows:,} training rows that were set aside before any model was fitted"
        if np.isnan(self.score):
            return "nothing: every row took part in the selection"
        return "OOF predictions, blended by weights that were fitted on other folds"

    def _frame(self, kind: type, records: Iterable[Any], *scores: str) -> pd.DataFrame:
        assert self.metric
        frame = pd.DataFrame(map(vars, records), columns=[each.name for each in fields(kind)])
        return frame.assign(**{name: frame[name].map(self.metric.shown) for name in scores})


def result_of_targets(targets: dict[Any, FitResult], seconds: float) -> FitResult:
    """The mean of several targets' scores, as in scikit-learn, and each one's own."""
    results, metric = list(targets.values()), next(iter(targets.values())).metric
    mean = float(np.mean([each.score for each in results]))
    entries = {"stack": Entry(f"mean over {len(targets)} targets", mean, time=seconds)}
    for target, each in targets.items():
        entries |= {f"{target}: {name}": entry for name, entry in each.entries.items()}
    oof = [each.oof.add_prefix(f"{n}: ") for n, each in targets.items() if each.oof is not None]
    return FitResult(
        results[0].profile,
        metric,
        entries,
        pd.concat(oof, axis=1),
        score_se=float(np.mean([each.score_se for each in results])),  # Their errors may agree.
        verdict="\n".join(f"{target}: {each.verdict}" for target, each in targets.items()),
        notes=list(dict.fromkeys(note for each in results for note in each.notes)),
        rules=list(dict.fromkeys(rule for each in results for rule in each.rules)),
        targets=targets,
    )


def leaderboard_entries(
    stack: Entry, average: float, members: Mapping[str, Entry]
) -> dict[str, Entry]:
    """The stack, the plain average, then the members from best to worst."""
    ranked = sorted(members.items(), key=lambda item: -np.nan_to_num(item[1].score, nan=-np.inf))
    return {"stack": stack, "average": Entry("for comparison", average), **dict(ranked)}


def member_entries(
    runs: list[MemberRun], scores: Mapping[str, float], combiner: Combiner
) -> dict[str, Entry]:
    """A run that has neither failed nor been scored was out of time."""
    entries = {}
    for run in runs:
        if run.failure or run.name not in scores:
            status = f"failed: {run.failure.message}" if run.failure else OUT_OF_TIME
            entries[run.name] = Entry(status, time=run.seconds)
        else:
            weight = combiner.weights.get(run.name, 0.0) if combiner.weights else np.nan
            status = "used" if run.name in combiner.members else "unused"
            entries[run.name] = Entry(status, scores[run.name], weight=weight, time=run.seconds)
    return entries


def verdict(
    metric: Metric, stack: Estimate, best_name: str, best: Estimate, alone: str | None
) -> str:
    """`alone` names the member, if the stack is just one."""
    ours = f"{metric.label} {figure(metric.shown(stack.score))}"
    ours += f" ± {figure(stack.se, 2)}" if stack.se > 0 else ""
    if alone:
        return f"No stack clearly beat the best member, so the model is {alone} alone: {ours}."
    theirs = f"its best member, {best_name} ({figure(metric.shown(best.score))})"
    share = abs(stack.score - best.score) / (abs(best.score) or 1)
    margin = f"{share:.1%}" if share >= 0.001 else "under 0.1%"
    if stack.beats(best, CLEAR_MARGIN):
        return f"The stack ({ours}) beats {theirs}, by {margin}."
    if best.beats(stack, CLEAR_MARGIN):
        return f"The stack ({ours}) is behind {theirs}, by {margin}."
    side = "behind" if stack.score < best.score else "ahead"
    return f"The stack ({ours}) is level with {theirs}: it is {margin} {side}, within noise."


def figure(value: float, digits: int = 4) -> str:
    """A number for people: a few significant digits, and no exponent for large ones."""
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:#.{digits}g}"
