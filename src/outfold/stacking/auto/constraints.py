"""Checking what a user asks every prediction to obey: an exposure, and monotone columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from outfold.core.metrics import Metric
from outfold.core.tasks import classes_compete, is_binary, learns_logs
from outfold.learners.embeddings import TextModel
from outfold.learners.encoding import EncodedTable, TableEncoder
from outfold.tables.profile import Profile
from outfold.tables.schema import require_columns


@dataclass(frozen=True)
class Constraints:
    """`monotone` maps a column to 1 or -1. For two classes, that is for the positive one."""

    exposure: Any
    monotone: dict[Any, int]

    @classmethod
    def checked(
        cls, exposure: Any, monotone: Any, frame: pd.DataFrame, metric: Metric, has_extras: bool
    ) -> Self:
        monotone = {} if monotone is None else monotone
        if not isinstance(monotone, Mapping) or not all(v in (-1, 0, 1) for v in monotone.values()):
            raise ValueError(
                "monotone must map each column to 1 (never falls) or -1 (never rises), as in "
                f'{{"income": -1}}, not {monotone!r}.'
            )
        own = cls(exposure, {name: int(way) for name, way in monotone.items() if way})
        require_columns([*monotone, *own.columns], frame.columns)
        if own.columns and has_extras:
            raise ValueError(
                "Your own models cannot be held to an exposure or to monotone columns. "
                "Leave `extra_models` and `prediction_columns` out."
            )
        if own.monotone and classes_compete(metric.task):
            raise ValueError("monotone is for a number or two classes, not for more classes.")
        if exposure in own.monotone:
            raise ValueError(
                f"{exposure!r} is the exposure, which needs no direction. Take it out of monotone."
            )
        if exposure is not None and (learns_logs(metric.task) or metric.objective.degree is None):
            raise ValueError(
                "An exposure does not go with RMSLE or a log transform. For counts or amounts, "
                "use the metric 'poisson', 'tweedie' or 'gamma', which learn on a log scale."
            )
        return own

    @property
    def columns(self) -> list[Any]:
        return [*self.monotone, *([] if self.exposure is None else [self.exposure])]

    def kinds(self, frame: pd.DataFrame) -> dict[Any, str]:
        """Numbers in these columns are quantities, whatever their names suggest."""
        return {name: "number" for name in self.columns if frame[name].dtype.kind in "iuf"}

    def encode(
        self,
        frame: pd.DataFrame,
        profile: Profile,
        max_length: int | None,
        text_model: TextModel | None = None,
    ) -> tuple[TableEncoder, EncodedTable]:
        for name in self.columns:
            if (kind := profile.kinds[name]) not in ("number", "boolean"):
                part = "an exposure" if name == self.exposure else "monotone"
                raise ValueError(
                    f"Column {name!r} holds a {kind}, and only a number can be {part}."
                )
        formats = {name: column.format for name, column in profile.columns.items()}
        encoder, table = TableEncoder.fit(
            frame, formats, profile.left_out, self.exposure, max_length, text_model
        )
        if table.exposure is not None and not table.exposure.all():
            raise ValueError(
                f"The exposure {self.exposure!r} is 0 at position {table.exposure.argmin()}, "
                "and such a row shows no rate. Leave it out of the training rows."
            )
        return encoder, table

    def imposed(self, encoder: TableEncoder, table: EncodedTable, metric: Metric) -> EncodedTable:
        """The table with its `directions`. A block is about the second class."""
        if not self.monotone:
            return table
        sign = -1 if is_binary(metric.task) and metric.positive == 0 else 1
        return replace(
            table, directions=sign * encoder.for_each_number(self.monotone).astype(np.int8)
        )

    def sentences(self, metric: Metric) -> list[str]:
        what = "The prediction"
        if is_binary(metric.task):
            what = f"The probability of {metric.task.classes.tolist()[metric.positive]!r}"
        sentences = [
            f"{what} never {'falls' if way > 0 else 'rises'} as {name!r} grows."
            for name, way in self.monotone.items()
        ]
        if self.exposure is not None:
            sentences.append(f"The prediction is a rate times the exposure, {self.exposure!r}.")
        return sentences
