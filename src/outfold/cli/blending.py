"""`outfold blend`: from files of OOF and test predictions to a submission."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outfold.cli.options import BlendOptions, FitOptions, ReadOptions
from outfold.cli.prediction_files import Ids, PredictionFile, by_model
from outfold.cli.preparing import find_label, read_targets
from outfold.cli.text import listed, print_json, result_text, summary_of, tell
from outfold.core.dataset import Dataset, read_target
from outfold.core.metrics import Metric
from outfold.core.tasks import Classification, Task
from outfold.ensemble.deciding import depends_on_decision
from outfold.members.given import sum_to_one
from outfold.stacking.blend import BlendClassifier, BlendRegressor
from outfold.storage.model_file import save
from outfold.tables.profile import SourceFile, counted
from outfold.tables.reading import Reading, read_file
from outfold.tables.reading.reader import naming_the_file
from outfold.tables.schema import require_columns
from outfold.tables.writing import TABLE_ENDINGS, check_output, write_table

Blocks = dict[str, np.ndarray]
_IDS_TO_TELL_BY = 50
_ROWS_TO_COMPARE = range(50, 20_001)
# Two models that correlate this well on the OOF rows keep this part of it on any test rows.
_ALIKE, _LEAST_PART = 0.5, 0.25


def blend_files(paths: list[Path], options: BlendOptions, reading: ReadOptions) -> None:
    oof_paths, test_paths = _paired(by_model(paths), by_model(options.test))
    inputs = [*oof_paths.values(), *test_paths.values(), options.truth]
    inputs += filter(None, [options.test_ids])
    check_output("--out", options.out if test_paths else None, inputs, *TABLE_ENDINGS)
    check_output("--save", options.save, inputs, ".outfold")
    check_output("--report", options.report, inputs, ".html", ".htm")

    truth = read_file(options.truth, **reading.as_keywords())
    with naming_the_file(options.truth):
        named = [options.target, options.id, options.fold, options.group, options.weight]
        require_columns(filter(None, named), truth.frame.columns)
    id, others = options.id, [name for name in truth.frame if name != options.target]
    if id is None and (id := _likely_id(truth, next(iter(oof_paths.values())), others, reading)):
        tell(f"Matching rows by {id!r}.")
    ids = Ids.of(truth, id, options.truth) if id else None

    def read(path: Path) -> PredictionFile:
        return PredictionFile.read(path, reading, id, options.target, others)

    files = {
        name: read(path).in_order_of(ids, len(truth.frame), options.truth, needs_all=False)
        for name, path in oof_paths.items()
    }
    kind = options.task or _task_shown_by(files, truth.frame[options.target])
    asked = FitOptions([options.target], task=kind, metric=options.metric)
    rows, task_name, targets = read_targets(truth, asked, reading)
    y, role = targets[options.target], "regressor" if task_name == "regression" else "classifier"
    task = read_target(y, role)[0]
    test_files = {name: read(path) for name, path in test_paths.items()}
    test_ids, test_files = _in_one_order(test_files, id, options, reading)
    oof, test = _members(files, test_files, task, y)
    del files, test_files
    _refuse_mismatched_tests(oof, test, options.trusted)
    tell(f"Blending {counted(len(oof), 'model')} on {counted(len(y), 'row')}.")

    model = (BlendRegressor if role == "regressor" else BlendClassifier)(
        options.metric and Metric.of(options.metric, task).scoring,
        list(rows.folds(options.fold).split()) if options.fold else 5,
        trusted=options.trusted,
    )
    if options.pos_label:
        label = find_label(options.pos_label, y, task_name)
        model.set_params(pos_label=label)
    weights = rows.weights(options.weight) if options.weight else None
    model.fit(oof, y, weights, rows.groups(options.group) if options.group else None)
    source = SourceFile([options.target], options.weight, {y.name: truth.formats[y.name]}, {})
    model.result_ = replace(model.result_, profile=replace(model.profile_, source=source))

    submission = _submission(model, test, y, options) if test else None
    if options.json:
        print_json({"file": str(options.out) if test else None, **summary_of(model)})
    else:
        print(result_text(model), flush=True)
    if submission is not None:
        if test_ids:
            submission.insert(0, id, test_ids.written, allow_duplicates=True)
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


def _likely_id(truth: Reading, first: Path, others: list[str], reading: ReadOptions) -> str | None:
    """A column that tells the rows apart, and that the first file has too."""
    unique = [n for n in others if truth.frame[n].dtype.kind != "f" and truth.frame[n].is_unique]
    return next((n for n in unique if PredictionFile.read(first, reading, n, "", []).ids), None)


def _task_shown_by(files: Mapping[str, PredictionFile], target: pd.Series) -> Any:
    """Numbered classes look like a quantity, but for their probabilities."""
    count = target.nunique()
    frames = (each.frame for each in files.values() if each.frame.shape[1] == count)
    return "classification" if any(map(sum_to_one, frames)) else None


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


def _members(
    files: dict[str, PredictionFile], tests: dict[str, PredictionFile], task: Task, y: pd.Series
) -> tuple[Blocks, Blocks]:
    """Each model's blocks for the rows of `y`, and for the test rows. A file may hold several."""
    oof, test, truth = Blocks(), Blocks(), task.encode(y.to_numpy())
    for name, file in files.items():
        own = {key: block[y.index] for key, block in file.members(task).items()}
        predictions = {k: b for k, b in own.items() if not np.array_equal(b, truth)}
        own, theirs = predictions or own, tests[name].members(task) if tests else {}
        if len(own) == len(theirs) == 1:
            theirs = dict.fromkeys(own, *theirs.values())
        shared = [key for key in own if key in theirs or not tests]
        if not shared:
            raise ValueError(
                f"{file.path} has the columns {listed(list(own))}, and {tests[name].path} has "
                f"{listed(list(theirs))}. Give a model's column one name in both."
            )
        if lacking := [key for key in own if key not in shared]:
            tell(f"{tests[name].path} has no {listed(lacking)}: left out.")
        for key in shared:
            label = name if len(shared) == 1 else key if len(files) == 1 else f"{name}: {key}"
            oof[label] = own[key]
            test |= {label: theirs[key]} if tests else {}
    return oof, test


def _refuse_mismatched_tests(oof: Blocks, test: Blocks, trusted: list[str]) -> None:
    """Models that agree on the OOF rows must agree on the test rows too."""
    if len(test) < 2 or len(first := next(iter(test.values()))) < _ROWS_TO_COMPARE.start:
        return
    for column in range(first.shape[1]):
        before, after = (_correlations(each, column) for each in (oof, test))
        kept = (after / before).where((before.abs() > _ALIKE) & ~np.eye(len(test), dtype=bool))
        parts = kept.dropna(axis=1, how="all").median().drop(trusted, errors="ignore")
        if parts.min() < _LEAST_PART:
            raise ValueError(
                f"The test predictions of {parts.idxmin()!r} do not agree with the other models', "
                "though its OOF predictions do. Are its rows or its classes in another order, or "
                "is it another model's file? If it is right, name it in --trusted."
            )


def _correlations(blocks: Blocks, column: int) -> pd.DataFrame:
    step = 1 + len(next(iter(blocks.values()))) // _ROWS_TO_COMPARE.stop
    ranks = pd.DataFrame({n: each[::step, column] for n, each in blocks.items()}).rank(pct=True)
    centred = (ranks - ranks.mean()).fillna(0)
    return centred.T @ centred / np.outer(*[np.linalg.norm(centred, axis=0) + 1e-12] * 2)


def _submission(model: Any, test: Blocks, y: pd.Series, options: BlendOptions) -> pd.DataFrame:
    task, metric = model.stack_.task, model.result_.metric
    if not isinstance(task, Classification) or options.labels:
        return pd.DataFrame({y.name: model.predict(test)})
    if depends_on_decision(metric, Dataset(None, y, y.to_numpy(), task)):
        return pd.DataFrame({y.name: model.predict(test)})
    probabilities = model.predict_proba(test)
    if task.width > 1:
        return pd.DataFrame(probabilities, columns=task.column_labels())
    # The class that the files are about, unless the user names one.
    flipped = np.mean([models[0].flipped for models in model.stack_.members.values()]) > 0.5
    position = metric.positive if options.pos_label else int(not flipped)
    tell(f"The prediction is the probability of {str(task.classes[position])!r}.")
    return pd.DataFrame({y.name: probabilities[:, position]})
