"""AutoStack as a step of a pipeline: its members' predictions are the columns that it hands on."""

from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from outfold.ensemble.oof_table import column_names_for, in_users_units
from outfold.guest import as_guest
from outfold.stacking.base import ChosenStack, parts_of
from outfold.tables.containers import table_like


class MembersTransformer(TransformerMixin, ChosenStack):
    @as_guest
    def transform(self, X: Any) -> Any:
        """The prediction of each member in use, in the columns that `oof_` has for it."""
        table, outputs = self._conform(X), []
        for stack in (part.stack_ for part in self._parts):
            blocks = stack.member_blocks(table, stack.combiner.members)
            outputs.append({n: in_users_units(stack.task, each) for n, each in blocks.items()})
        return self._members_table(X, outputs)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` gives."""
        self._input_names(input_features)
        names = [
            name if target is None else f"{target}__{name}"
            for target, part in parts_of(self).items()
            for name in column_names_for(part.stack_.task, part.stack_.combiner.members)
        ]
        return np.array(names, dtype=object)

    @property
    def _parts(self) -> list[Self]:
        return list(parts_of(self).values())

    def _members_table(self, X: Any, outputs: list[dict[str, np.ndarray]]) -> Any:
        pairs = zip(self._parts, outputs, strict=True)
        values = np.hstack([each[n] for part, each in pairs for n in part.stack_.combiner.members])
        return table_like(X, values, self.get_feature_names_out().tolist())
