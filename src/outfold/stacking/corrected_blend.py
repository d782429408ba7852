"""A blend with a second layer on top of it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import logit

from outfold.blending.blend import Blend, Blocks
from outfold.engine.fitting import FittedMember
from outfold.tasks import Classification, Task


@dataclass(frozen=True)
class CorrectedBlend(Blend):
    layer: FittedMember = field(kw_only=True)

    def predict(self, table: Any, blocks: Blocks) -> np.ndarray:
        return self.layer.predict(layer_input(self, self.layer.task, table, blocks))


def layer_input(blend: Blend, task: Task, table: Any, blocks: Blocks) -> Any:
    """The encoded `table`, led by the blend's raw output and each member's difference from it."""
    outputs = np.hstack([blend.apply(blocks), *blend.calibrated(blocks)])
    if isinstance(task, Classification):
        outputs = logit(np.clip(outputs, 1e-7, 1 - 1e-7))
    outputs[:, 1:] -= outputs[:, :1]
    return replace(table, numbers=np.hstack([outputs, table.numbers]))
