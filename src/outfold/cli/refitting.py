"""`outfold refit`: a saved AutoStack's recipe, on a newer table."""

from pathlib import Path
from typing import Any

from sklearn.base import is_classifier

from outfold.cli.fitting import check_outputs, train_and_tell
from outfold.cli.options import FitOptions, OutputOptions, ReadOptions, RefitOptions
from outfold.cli.preparing import ROLES, find_label, prepare
from outfold.stacking.auto.base import AutoStack
from outfold.stacking.base import parts_of
from outfold.storage.model_file import load
from outfold.tables.profile import A_MEMBER, counted, listed


def refit_file(model_path: Path, path: Path, options: RefitOptions, reading: ReadOptions) -> None:
    model = load(model_path, trust=options.trust)
    again = getattr(model, "best_stack_", None) if isinstance(model, AutoStack) else None
    if again is None:
        raise ValueError(
            f"{model_path} has no recipe: only the full stack of an AutoStack does. Run the "
            "command that made it on the new table."
        )
    as_before = _as_before(model, options)
    check_outputs(path, as_before, model_path)
    data = prepare(path, as_before, reading, like=model.profile_)
    settings = {"n_jobs": options.jobs, "verbose": 1, "column_kinds": data.profile.kinds}
    if data.folds or isinstance(again.cv, list):  # Those were positions in the old table.
        settings["cv"] = data.folds
    if (label := getattr(again, "pos_label", None)) is not None:
        if len(labels := (target := data.targets.iloc[:, 0]).unique().tolist()) != 2:
            raise ValueError(
                f"The model has two classes, and {path} has {listed(labels)}. Use `outfold fit`."
            )
        settings["pos_label"] = find_label(str(label), target, data.task)
    train_and_tell(lambda: again.set_params(**settings), data, as_before, reading)


def _as_before(model: Any, options: RefitOptions) -> FitOptions:
    """The flags that say what each column is for."""
    source = model.profile_.source
    targets = options.target or (source.targets if source else [])
    if len(targets) != (count := len(parts_of(model))):
        raise ValueError(f"The model predicts {counted(count, 'target')}. Name each with --target.")
    roles = {role: name for name, role in source.set_aside.items()} if source else {}
    return FitOptions(
        targets,
        out=options.out,
        task="classification" if is_classifier(model) else "regression",
        log_target=bool(getattr(model, "target_transform", None)),
        exposure=model.exposure_column,
        time_column=model.time_column,
        prediction_column=[name for name, why in model.left_out_.items() if why == A_MEMBER],
        group=options.group or roles.get(ROLES["group"]),
        weight=options.weight or roles.get(ROLES["weight"]),
        fold=roles.get(ROLES["fold"]),
        **{name: getattr(options, name) for name in vars(OutputOptions())},
    )
