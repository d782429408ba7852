import os
import subprocess
import sys
from importlib.metadata import version

HELP_ALONE = """
import sys
from outfold.cli import main

for arguments in (["--version"], ["--help"], ["fit", "--help"], ["completion", "bash"]):
    main(arguments)
assert not {"numpy", "pandas", "sklearn"} & set(sys.modules)
"""


def test_help_version_and_completion_load_no_numerical_library():
    command = [sys.executable, "-c", HELP_ALONE]
    output = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    assert output.splitlines()[0].strip() == version("outfold")
    assert "outfold fit sales.csv --target price" in output
    assert "--interval" in output.partition("_outfold")[2]


def test_the_demo_runs_as_a_program(folder):
    (empty := folder / "empty").mkdir()
    command = [sys.executable, "-m", "outfold", "demo"]
    plain = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=empty, env=plain)
    assert "±" in done.stdout
    assert "generated" in done.stdout.splitlines()[0]
    assert "flat_id,reason_1,prediction" in done.stdout
    assert [path.name for path in empty.iterdir()] == ["outfold-demo.html"]
