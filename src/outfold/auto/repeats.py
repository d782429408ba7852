"""Spending spare time on the same members over fresh folds, which evens out their luck."""

from outfold.auto.timetable import is_users_model, run_orders, seconds_until
from outfold.engine.folds import split
from outfold.engine.pacing import Order
from outfold.engine.pool import Pool
from outfold.engine.runs import MemberRun

# Fold models may all be called to predict, and more than this add little but delay.
_MOST_FITS = 16


def repeat_folds(runs: list[MemberRun], n_folds: int, seed: int, pool: Pool, end: float) -> None:
    """`runs` come most useful first. A row's OOF value becomes the mean over the repeats."""
    runs = [run for run in runs if not is_users_model(run)]
    for repeat in range(1, _MOST_FITS // n_folds if runs else 0):
        available, orders = seconds_until(end) * pool.cores, []
        folds = split(runs[0].data, n_folds, seed + repeat)
        for run in runs:
            if (cost := run.seconds_per_fit * len(folds)) < available:
                available -= cost
                numbers = range(len(run.folds), len(run.folds) + len(folds))
                run.folds = run.folds + folds
                orders += [Order(run, number, run.seconds_per_fit + 1e-6) for number in numbers]
        run_orders(pool, orders, end, end)
        for run in runs:
            _keep_what_finished(run)


def _keep_what_finished(run: MemberRun) -> None:
    finished = sorted(number for number in run.outcomes if number is not None)
    run.folds = [run.folds[number] for number in finished]
    run.outcomes = dict(enumerate(run.outcomes[number] for number in finished))
    run.failure = None  # Its first folds stand, whatever became of these.
