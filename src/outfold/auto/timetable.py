"""Running orders by a deadline."""

import time

import numpy as np

from outfold.engine.isolation import needs_worker
from outfold.engine.pacing import Order, Paced
from outfold.engine.pool import Pool
from outfold.engine.runs import MemberRun


def run_orders(
    pool: Pool,
    orders: list[Order],
    target: float,
    limit: float,
    patience: float = 1.0,
    on_error: str = "skip",
) -> None:
    """See `Paced`. A user's model runs where it can be stopped, or crash alone."""
    users = [order for order in orders if is_users_model(order.run)]
    may_crash = pool.cores > 1 and any(needs_worker(o.run.job(o.fold), "skip") for o in users)
    isolated = may_crash or (limit < np.inf and bool(users))
    pool.run(Paced(orders, pool.cores, target, limit, patience, on_error), isolated)


def seconds_until(end: float) -> float:
    return max(end - time.perf_counter(), 1e-3)


def is_users_model(run: MemberRun) -> bool:
    return not run.member.is_built_in
