import json
from dataclasses import asdict

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from outfold.tables.reading import ColumnFormat, read_file

FIRST = (
    "Zip code;Price;Sold;Plan\n"
    "01234;1.234,5;31/01/2024;Basic\n"
    "98001;1.500;01/02/2024;Plus\n"
    "10115;99,5;02/03/2024;Basic\n"
)
SECOND_ROW = pd.DataFrame(
    {"Zip code": ["98001"], "Price": [1500], "Sold": [pd.Timestamp("2024-02-01")], "Plan": ["Plus"]}
)


@pytest.fixture
def formats(write):
    return read_file(write(FIRST)).formats


def test_formats_survive_json(formats):
    for format in formats.values():
        assert ColumnFormat(**json.loads(json.dumps(asdict(format)))) == format


@pytest.mark.parametrize(
    "text",
    [
        "Zip code;Price;Sold;Plan\n98001;1.500;01/02/2024;Plus\n",
        "Zip code,Price,Sold,Plan\n98001,1500,2024-02-01,Plus\n",
        "Week 6;of;the;year\nZIPCODE;price ;sold;PLAN\n98001;1.500;01/02/2024;PLUS\n",
    ],
)
def test_one_later_row_reads_the_same(write, formats, text):
    reading = read_file(write(text), formats=formats)
    assert_frame_equal(reading.frame, SECOND_ROW)
    assert (reading.formats, reading.unreadable) == (formats, {})


def test_a_later_parquet_file(tmp_path, formats):
    SECOND_ROW.assign(**{"Zip code": 98001.0}).to_parquet(tmp_path / "later.parquet")
    assert_frame_equal(read_file(tmp_path / "later.parquet", formats=formats).frame, SECOND_ROW)


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("Price,Plan\n1.500,Plus\n", "Price", [1.5]),
        ("Price;Plan\n1.500;Plus\n2.5;Plus\n", "Price", [1.5, 2.5]),
        ("Sold;Plan\n01/02/2024;Plus\n01/31/2024;Plus\n", "Sold", ["2024-01-02", "2024-01-31"]),
    ],
)
def test_what_a_later_file_proves_comes_before_memory(write, formats, text, name, expected):
    values = read_file(write(text), formats=formats).frame[name]
    assert values.tolist() == pd.Series(expected, dtype=values.dtype).tolist()


def test_iso_dates_say_nothing_about_a_later_order(write_column):
    formats = read_file(write_column(["2024-01-31"])).formats
    with pytest.raises(ValueError, match="--dayfirst"):
        read_file(write_column(["01/02/2024"]), formats=formats)
    with pytest.raises(ValueError, match="dayfirst"):
        formats["x"].parse(pd.Series(["01/02/2024"]))


def test_cells_that_do_not_fit_are_counted(write, formats):
    reading = read_file(write("Price;Sold;Plan\nask;31/02/2024;New\nn/a;;\n"), formats=formats)
    assert reading.unreadable == {"Price": 1, "Sold": 1}
    assert reading.frame.count().to_dict() == {"Price": 0, "Sold": 0, "Plan": 1}
    assert reading.frame.dtypes.astype(str).tolist() == ["float64", "datetime64[us]", "str"]


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        ("25%", "0.5", 0.5),
        ("0.25", "50%", 0.5),
        ("$25", "50", 50),
        ("25", "$50", 50),
        ("25%", "50", None),
        ("25", "50%", None),
        ("$25", "€50", None),
        ("25 kg", "50 lb", None),
    ],
)
def test_a_change_of_unit_gives_the_right_value_or_a_gap(write_column, first, later, expected):
    reading = read_file(write_column([later]), formats=read_file(write_column([first])).formats)
    assert reading.frame["x"].dropna().tolist() == ([expected] if expected else [])
    assert reading.unreadable == ({} if expected else {"x": 1})


def test_an_extra_column_cannot_stop_the_reading(write, formats):
    frame = read_file(write("Plan;Seen\nPlus;01/02/2024\n"), formats=formats).frame
    assert frame["Seen"].tolist() == ["01/02/2024"]


def test_no_header_is_remembered(write):
    formats = read_file(write("39,a,Male\n50,b,Female\n38,c,Male\n")).formats
    frame = read_file(write("41,,Female\n"), formats=formats).frame
    assert (list(frame), frame["column_3"].tolist()) == (list(formats), ["Female"])
