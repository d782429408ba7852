"""From a user's arguments to members' runs, for those who name the members themselves."""

from typing import Any

from outfold.engine.dataset import Dataset
from outfold.engine.folds import draw_folds, with_time_order
from outfold.engine.judging import Judge
from outfold.engine.members import as_seed, prepare_members
from outfold.engine.runs import MemberRun
from outfold.metrics import Metric


def planned_runs(
    models: Any, data: Dataset, cv: Any, scoring: Any, random_state: Any, keep_models: bool = False
) -> tuple[list[MemberRun], Judge]:
    """Check a user's arguments, and give each member a run on the same folds. Nothing is fitted."""
    seed, metric = as_seed(random_state), Metric.of(scoring, data.task)
    metric.check(data.target, data.weights, data.X)
    members = prepare_members(models, data, seed)
    folds = draw_folds(cv, data, seed)
    data = with_time_order(data, folds)
    runs = [MemberRun(member, data, folds, keep_models) for member in members]
    return runs, Judge(data, folds, metric, seed)
