import io
import shlex
import shutil
from contextlib import chdir, redirect_stderr, redirect_stdout
from types import SimpleNamespace

import numpy as np
import pytest

from outfold.cli import main
from outfold.cli.demo import generated_flats


def run_command(command):
    """What a command printed. One that fails raises SystemExit with its message."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        main(shlex.split(command))
    return SimpleNamespace(out=out.getvalue(), err=err.getvalue())


@pytest.fixture
def run():
    return run_command


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    """A folder with two models, and what the fit of the first printed."""
    folder = tmp_path_factory.mktemp("fitted")
    with chdir(folder):
        flats = generated_flats(400)
        flats.to_csv("flats.csv", index=False)
        generated_flats(60, seed=1).to_csv("new.csv", index=False)
        sizes = flats.assign(large=np.where(flats["area"] > 60, "TRUE", "FALSE"))
        sizes.to_csv("sizes.csv", index=False)
        quick = "--time 0.6 --jobs 1"
        rent = run_command(f"fit flats.csv --target rent --test new.csv --out rent.outfold {quick}")
        run_command(f"fit sizes.csv --target large --drop rent --out large.outfold {quick}")
    return SimpleNamespace(folder=folder, rent=rent)


@pytest.fixture(autouse=True)
def folder(fitted, tmp_path, monkeypatch):
    """Each test works in a copy of that folder."""
    monkeypatch.chdir(shutil.copytree(fitted.folder, tmp_path, dirs_exist_ok=True))
    return tmp_path


@pytest.fixture
def flats():
    return generated_flats(400)


@pytest.fixture
def new():
    return generated_flats(60, seed=1)
