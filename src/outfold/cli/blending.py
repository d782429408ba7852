"""`outfold blend`: from files of OOF and test predictions to a submission."""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outfold.cli.options import BlendOptions, FitOptions, ReadOptions
from outfold.cli.pairing import Library
from outfold.cli.prediction_files import Ids, PredictionFile, by_model
from outfold.cli.preparing import ROLES, find_label, is_an_id, named_columns, read_targets
from outfold.cli.text import print_json, result_text, summary_of, tell
from outfold.core.dataset import Dataset, read_target
from outfold.core.metrics import Metric
from outfold.core.tasks import Classification
from outfold.ensemble.deciding import depends_on_decision
from outfold.ensemble.suspects import TooGoodWarning
from outfold.members.given import sum_to_one
from outfold.stacking.blend import BlendClassifier, BlendRegressor
from outfold.storage.model_file import save
from outfold.tables.profile import SourceFile, counted, listed
from outfold.tables.reading import read_file
from outfold.tables.reading.header import name_key
from outfold.tables.reading.reader import naming_the_file
from outfold.tables.schema import require_columns
from outfold.tables.writing import TABLE_ENDINGS, check_output, write_table

_IDS_TO_TELL_BY = 50


def blend_files(paths: list[Path], options: BlendOptions, reading: ReadOptions) -> None:
    oof_paths, test_paths = _paired(by_model(paths), by_model(options.test))
    inputs = [*oof_paths.values(), *test_paths.values(), options.truth]
    inputs += filter(None, [options.test_ids])
    check_output("--out", options.out if test_paths else None, inputs, *TABLE_ENDINGS)
    check_output("--save", options.save, inputs, ".outfold")
    check_output("--report", options.report, inputs, ".html", ".htm")

    if same := set(map(Path.resolve, oof_paths.values())) & set(
        map(Path.resolve, test_paths.values())
    ):
        raise ValueError(f"{min(same)} is given both as OOF predictions and as --test.")
    roles = {name: getattr(options, name) for name in ROLES}
    asked = FitOptions([options.target], task=options.task, metric=options.metric, **roles)
    named = [*named_columns(asked), *filter(None, [options.id])]

    truth = read_file(options.truth, **reading.as_keywords())
    with naming_the_file(options.truth):
        require_columns(named, truth.frame.columns)
    id, others = options.id, [name for name in truth.frame if name != options.target]
    if id is None and (id := _likely_id(truth.frame[others], [oof_paths, test_paths], reading)):
        tell(f"Matching rows by {id!r}.")
    ids = Ids.of(truth, id, options.truth) if id else None

    def read(path: Path) -> PredictionFile:
        return PredictionFile.read(path, reading, id, others)

    files = {
        name: read(path).in_order_of(ids, len(truth.frame), options.truth, needs_all=False)
        for name, path in oof_paths.items()
    }
    asked.task = asked.task or _task_shown_by(files, truth.frame[options.target])
    rows, task_name, targets = read_targets(truth, asked, reading)
    y, role = targets[options.target], "regressor" if task_name == "regression" else "classifier"
    task = read_target(y, role)[0]
    test_files = {name: read(path) for name, path in test_paths.items()}
    test_ids, test_files = _in_one_order(test_files, id, options, reading)
    library = Library(task, y)
    for name in oof_paths:
        file = files.pop(name)
        is_wide = len(oof_paths) == 1 and len(file.frame.columns) > task.width + 1
        library.add(None if is_wide else name, file, test_files.pop(name, None))
    library.refuse_mismatches(options.trusted)
    oof, test = library.oof, library.test
    tell(f"Blending {counted(len(oof), 'model')} on {counted(len(y), 'row')}.")

    model = (BlendRegressor if role == "regressor" else BlendClassifier)(
        options.metric and Metric.of(options.metric, task).scoring,
        rows.folds(options.fold) if options.fold else 5,
        trusted=options.trusted,
    )
    if options.pos_label:
        label = find_label(options.pos_label, y, task_name)
        model.set_params(pos_label=label)
    weights = rows.weights(options.weight) if options.weight else None
    with warnings.catch_warnings(action="error", category=TooGoodWarning):
        try:
            model.fit(oof, y, weights, rows.groups(options.group) if options.group else None)
        except TooGoodWarning as doubt:
            raise ValueError(f"{doubt} If you are sure of it, name it in --trusted.") from None
    source = SourceFile([options.target], options.weight, {y.name: truth.formats[y.name]}, {})
    model.result_ = replace(model.result_, profile=replace(model.profile_, source=source))

    submission = _submission(model, library, options) if test else None
    if options.json:
        print_json({"file": str(options.out) if test else None, **summary_of(model)})
    else:
        print(result_text(model), flush=True)
    if submission is not None:
        if test_ids and not test_ids.is_an_index:
            submission.insert(0, test_ids.name, test_ids.written, allow_duplicates=True)
        write_table([submission], options.out)
        tell(f"Wrote {counted(len(submission), 'row')} to {options.out}.")
    if options.save:
        save(model, options.save)
        tell(f"Saved the model as {options.save}.")
    if options.report:
        from outfold import write_report

        write_report(model, options.report)
        tell(f"Wrote the report to {options.report}.")


def _paired(oof: dict[str, Path], test: dict[str, Path]) -> tuple[dict[str, Path], dict[str, Path]]:
    if not test:
        return oof, test
    if len(oof) == len(test) == 1:
        return oof, dict.fromkeys(oof, *test.values())
    test = {name.casefold(): path for name, path in test.items()}
    if lacking := [str(path) for name, path in oof.items() if name.casefold() not in test]:
        raise ValueError(
            f"No --test file is named like {listed(lacking)}. Names may differ only in words "
            f"such as oof, test and pred. Those of the test files are {listed(list(test))}."
        )
    paired = {name: test.pop(name.casefold()) for name in oof}
    if test:
        tell(f"No OOF file is named like {listed(list(map(str, test.values())))}: left out.")
    return oof, paired


def _likely_id(
    others: pd.DataFrame, kinds_of_file: list[dict[str, Path]], reading: ReadOptions
) -> str | None:
    """A column that tells the rows apart, and that the first OOF or test table has too."""
    unique = {name_key(name): name for name, column in others.items() if is_an_id(column)}
    for paths in kinds_of_file if unique else ():
        first = next((path for path in paths.values() if path.suffix.lower() != ".npy"), None)
        ids = PredictionFile.read(first, reading, None, []).ids if first else None
        if ids and name_key(ids.name) in unique:
            return unique[name_key(ids.name)]
    return None


def _task_shown_by(files: Mapping[str, PredictionFile], target: pd.Series) -> Any:
    """Numbered classes look like a quantity, but for their probabilities."""
    count = target.nunique()
    for frame in (each.frame.select_dtypes("floating") for each in files.values()):
        # A label beside them has whole values, even where gaps have made it a float.
        frame = frame.loc[:, (frame % 1).any()]
        if frame.shape[1] >= count and sum_to_one(frame * count / frame.shape[1]):
            return "classification"
    return None


def _in_one_order(
    files: dict[str, PredictionFile], id: str | None, options: BlendOptions, reading: ReadOptions
) -> tuple[Ids | None, dict[str, PredictionFile]]:
    if not files:
        return None, files
    first = next((each for each in files.values() if each.ids), next(iter(files.values())))
    ids, source, n_rows = first.ids, first.path, len(first.frame)
    if source_given := options.test_ids:
        if not id:
            raise ValueError("--test-ids needs --id, to name the column.")
        table = read_file(source := source_given, **reading.as_keywords())
        with naming_the_file(source):
            require_columns([id], table.frame.columns)
        ids, n_rows = Ids.of(table, id, source), len(table.frame)
    elif ids:  # All the rows, in the order that most files have, or else in their own.
        every = [each.ids for each in files.values() if each.ids]
        orders = Counter(tuple(each.keys[:_IDS_TO_TELL_BY]) for each in every)
        ids = max(
            every,
            key=lambda each: (
                len(each.keys),
                orders[tuple(each.keys[:_IDS_TO_TELL_BY])],
                each.keys.is_monotonic_increasing,
            ),
        )
        source, n_rows = ids.path, len(ids.keys)
    elif id:
        tell(
            f"No test file has {id!r}, so the output has none. Give a table of them as --test-ids."
        )
    return ids, {n: each.in_order_of(ids, n_rows, source, True) for n, each in files.items()}


def _submission(model: Any, library: Library, options: BlendOptions) -> pd.DataFrame:
    task, metric, test, y = library.task, model.result_.metric, library.test, library.y
    wants_labels = options.labels or depends_on_decision(
        metric, Dataset(None, y, y.to_numpy(), task)
    )
    if wants_labels or not isinstance(task, Classification):
        return pd.DataFrame({y.name: model.predict(test)})
    probabilities = model.predict_proba(test)
    if task.width > 1:
        return pd.DataFrame(probabilities, columns=task.column_labels())
    # The class that the files are about, unless the user names one.
    members = model.stack_.members.items()
    flipped = np.mean([each.flipped != (n in library.about_first) for n, [each] in members]) > 0.5
    position = metric.positive if options.pos_label else int(not flipped)
    tell(f"The prediction is the probability of {str(task.classes[position])!r}.")
    return pd.DataFrame({y.name: probabilities[:, position]})
