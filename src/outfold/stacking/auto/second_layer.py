"""Trying a second layer on the blend, and keeping it only if it wins honestly.

Its own cross-validation can leak: a training row's OOF values came from members that saw the
validation labels. So it must also win when trained and scored within one and the same fold.
"""

from dataclasses import replace

import numpy as np

from outfold.core.estimates import Estimate
from outfold.core.folds import Fold, max_folds, split
from outfold.core.links import IDENTITY
from outfold.core.metrics import Predictions
from outfold.ensemble.combiners import Blend, Combiner, CorrectedBlend, layer_input
from outfold.ensemble.oof_table import OOFTable
from outfold.ensemble.result import CLEAR_MARGIN
from outfold.execution.auto_policy import AutoPolicy
from outfold.execution.jobs import MemberRun, oof_of
from outfold.execution.pool import Pool
from outfold.execution.schedules import ByDeadline, FitRequest
from outfold.learners.base import LearnerMember
from outfold.learners.encoding import EncodedTable
from outfold.learners.trees import Correction

_FOLDS = 4
_PARTS_OF_A_FOLD = 3


def with_second_layer(
    blend: Combiner, table: OOFTable, encoded: EncodedTable, policy: AutoPolicy, pool: Pool
) -> tuple[Combiner, float]:
    """The corrected blend and its gain in cross-validation, if it wins. Or else `blend` and NaN."""
    used = [run for run in policy.complete if run.name in blend.members]
    end = policy.second_layer_end(used)
    is_constrained = encoded.exposure is not None or encoded.directions is not None
    if end is None or not isinstance(blend, Blend) or is_constrained:
        return blend, np.nan
    # A repeat's models saw rows that share a fold here, so only the first folds will do.
    blocks = table.with_members(oof_of(replace(run, folds=table.folds) for run in used)).blocks
    objective, blended = table.metric.objective.for_target(table.truth), blend.predict(blocks)
    link = (objective.link if objective.scale is IDENTITY else objective.scale).name
    outputs = [blended, *blend.calibrated(blocks)]
    data = replace(table.data, X=layer_input(outputs, link, encoded[table.rows]))

    def fitted(learner: Correction, stop_at: float | None, folds: list[Fold]) -> MemberRun:
        """A run of these folds or, given none, a fit on all rows."""
        member = LearnerMember.of("second layer", learner, table.metric, table.seed)
        run = MemberRun(replace(member, stop_at=stop_at), data, folds, keep_fold_models=True)
        requests = [FitRequest(run, number) for number in range(len(folds))]
        requests = requests or [FitRequest(run, None, required=True)]
        pool.run([ByDeadline(requests, policy.budget, end, end)])
        return run

    learner, folds = Correction(n_members=len(used)), table.inner_folds(_FOLDS)
    gain = _gain(run := fitted(learner, None, folds), table, blended) if folds else None
    if not (gain and gain.score > CLEAR_MARGIN * gain.se and (within := _within_folds(table))):
        return blend, np.nan

    learner = learner.in_plane_of(run.models()[-1])
    stop = float(np.median([each.stop[0] for each in run.final_outcomes() if each.stop]))
    honest = _gain(fitted(learner, stop / 3, within), table, blended)  # Fewer rows, fewer trees.
    if not (honest and honest.score > 0) or (final := fitted(learner, stop, [])).failure:
        return blend, np.nan
    return CorrectedBlend(**vars(blend), layer=final.models()[0], link=link), gain.score


def _gain(run: MemberRun, table: OOFTable, blended: np.ndarray) -> Estimate | None:
    if not run.complete:
        return None
    own = OOFTable(table.data, table.metric, run.folds, table.seed)
    corrected, plain = (Predictions(block[own.rows]) for block in (run.oof(), blended))
    return own.estimate(corrected) - own.estimate(plain)


def _within_folds(table: OOFTable) -> list[Fold]:
    """Splits of each fold's own test rows, of which its members saw neither side."""
    folds = []
    for fold in table.folds:
        rows = np.searchsorted(table.rows, fold.test)
        part = table.data.take(rows)
        if (n_parts := min(_PARTS_OF_A_FOLD, max_folds(part))) > 1:
            folds += [Fold(rows[a], rows[b]) for a, b in split(part, n_parts, table.seed)]
    return folds
