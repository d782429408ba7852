"""Training members again on all rows: a few such models do as well as all the fold models."""

from dataclasses import replace

from outfold.auto.timetable import run_orders, seconds_until
from outfold.engine.fitting import FittedMember
from outfold.engine.pacing import Order
from outfold.engine.pool import Pool
from outfold.engine.runs import MemberRun

# Of a member's refits, time is kept back for this many. The rest use what is left over.
_ASSURED = 2
_SEED_STEP = 1000


def refit_seconds(runs: list[MemberRun]) -> float:
    """The CPU time to keep back."""
    return sum(_cost(run) * min(_wanted(run), _ASSURED) for run in runs)


def final_models(
    runs: list[MemberRun], pool: Pool, deadline: float, on_error: str
) -> dict[str, list[FittedMember]]:
    """The models to average for each member. Fold models stand in where time runs out."""
    refits: dict[MemberRun, list[MemberRun]] = {run: [] for run in runs}
    orders, left = [], seconds_until(deadline)
    available = left * pool.cores
    for number in range(max(map(_wanted, runs), default=0)):
        for run in sorted(runs, key=_cost, reverse=True):
            affordable = 0.8 * _cost(run) < min(left, available)
            if number < _wanted(run) and (affordable or _looks_forward(run)):
                available -= _cost(run)
                refits[run].append(_refit(run, number))
                cost = _cost(run) + 0.02
                orders.append(Order(refits[run][-1], None, cost, _looks_forward(run), 0.6 * cost))
    run_orders(pool, orders, deadline, deadline, on_error=on_error)
    models = {}
    for run, each in refits.items():
        whole = [refit.models()[0] for refit in each if None in refit.outcomes]
        for failure in filter(None, (refit.failure for refit in each)):
            pool.warn_later("outfold", UserWarning, f"Fold models stand in: {failure.message}")
        if _looks_forward(run) and not whole:
            message = f"{run.member} was not refitted, and has not seen the latest rows."
            pool.warn_later("outfold", UserWarning, message)
        models[run.member.name] = (whole + run.models())[: _wanted(run) if whole else None]
    return models


def _refit(run: MemberRun, number: int) -> MemberRun:
    member = replace(run.member, seed=run.member.seed + _SEED_STEP * number)
    return run.copy(member=member)


def _wanted(run: MemberRun) -> int:
    if _looks_forward(run):  # Its fold models have not seen the latest rows.
        return 1
    return getattr(run.member.estimator, "refits", 0) if len(run.folds) > 1 else 0


def _looks_forward(run: MemberRun) -> bool:
    return run.data.times is not None


def _cost(run: MemberRun) -> float:
    rows_in_folds = sum(len(fold.train) for fold in run.folds) / len(run.folds)
    return run.seconds_per_fit * len(run.data) / rows_in_folds
