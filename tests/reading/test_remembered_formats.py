import json
from dataclasses import asdict

import pandas as pd
import pytest
from helpers import assert_frame_equal

from outfold.tables.reading import ColumnFormat, read_file
from outfold.tables.text import TEXT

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
    ("text", "options", "expected"),
    [
        ("Price;Version\n1.500;2.1\n", {}, [1500]),
        ("Price\tPlan\n1.500\tPlus\n", {}, [1500]),
        ("Price;Plan\n1,5;Plus\n2.5;Plus\n", {}, [1.5, 2.5]),
        ("Price,Plan\n1.500,Plus\n2.5,Plus\n", {}, [1.5, 2.5]),
        ("Price;Plan\n1.500;Plus\n2.5;Plus\n", {"decimal": "."}, [1.5, 2.5]),
        ("Sold;Exported\n01/04/2024;04/15/2024\n", {}, ["2024-04-01"]),
        ("Sold;Plan\n01/31/2024;Plus\n", {}, ["2024-01-31"]),
        ("Sold;Plan\n01/04/2024;Plus\n", {"dayfirst": False}, ["2024-01-04"]),
    ],
)
def test_only_an_option_or_a_cell_with_one_reading_overrides_memory(
    write, formats, text, options, expected
):
    values = read_file(write(text), formats=formats, **options).frame.iloc[:, 0]
    assert values.tolist() == pd.Series(expected, dtype=values.dtype).tolist()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Price;Plan\n1.200;Plus\n950.5;Plus\n", {}, r"'950.5' in row 3.*--decimal \."),
        ("Price;Plan\n1.200;a\n1,5;a\n2,5;a\n950.5;a\n", {}, "'950.5' in row 5"),
        ("Price,Plan\n1.500,Plus\n", {}, "--decimal"),
        ("Sold;Plan\n01.04.2024;a\n04.13.2024;a\n", {}, "row 3.*--no-dayfirst"),
        ("Sold;Plan\n01.04.2024;a\n04.13.2024;a\n", {"dayfirst": True}, "row 3"),
    ],
)
def test_a_contradiction_beside_an_ambiguous_cell_stops(write, formats, text, options, message):
    with pytest.raises(ValueError, match=message):
        read_file(write(text), formats=formats, **options)


def test_one_changed_column_casts_doubt_on_another(write):
    formats = read_file(write("start,end\n13/01/2024,14/01/2024\n")).formats
    with pytest.raises(ValueError, match=r"'01/13/2024'.*'02/01/2024'"):
        read_file(write("start,end\n01/13/2024,02/01/2024\n"), formats=formats)


def test_many_levels_are_read_alike_in_any_batch(write_column):
    odd = ["Acme  Ltd", "Store1x", "STORE1X"]
    first = read_file(write_column([*odd, *(f"Store{n}" for n in range(110))] * 4))
    later = read_file(write_column([*odd, "STORE5"]), formats=first.formats)
    assert first.frame["x"][:3].tolist() == ["Acme Ltd", "Store1x", "STORE1X"]
    assert later.frame["x"].tolist() == ["Acme Ltd", "Store1x", "STORE1X", "Store5"]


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
    assert reading.frame.dtypes.tolist() == ["float64", "datetime64[us]", TEXT]


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        (["25%"], ["0.5", "50"], [0.5, None]),
        (["25%", "120%", "5%"], ["0.25", "1.2", "5%"], [0.25, 1.2, 0.05]),
        (["2.5%", "0.8%"], ["0.8"], [None]),
        (["0.5%", "90%"], ["0.8"], [None]),
        (["0.25"], ["50%"], [0.5]),
        (["25"], ["$50", "50%"], [50, None]),
        (["$25"], ["$5", "€7", "€9", "6"], [5, None, None, 6]),
        (["25 kg"], ["5 kg", "7 lb", "9 lb"], [5, None, None]),
    ],
)
def test_a_change_of_unit_gives_the_right_value_or_a_gap(write_column, first, later, expected):
    reading = read_file(write_column(later), formats=read_file(write_column(first)).formats)
    assert reading.frame["x"].fillna(-1).tolist() == [value or -1 for value in expected]
    assert reading.unreadable.get("x", 0) == expected.count(None)


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        (["25%", "120%", "0.5%"], [0.25, 1.2, 0.05], [0.25, 1.2, 0.05]),
        (["1", "2", "3+", "None"], [1, "None"], ["1", "None"]),
        (["1.234,5"], [1.234, "1.500"], [1.234, 1500]),
    ],
)
def test_a_later_workbook(write_column, tmp_path, first, later, expected):
    pd.DataFrame({"n": 1, "x": later}).to_excel(tmp_path / "later.xlsx", index=False)
    reading = read_file(tmp_path / "later.xlsx", formats=read_file(write_column(first)).formats)
    assert reading.frame["x"].tolist() == expected


def test_an_extra_column_cannot_stop_the_reading(write, formats):
    frame = read_file(write("Plan;Seen\nPlus;01/02/2024\n"), formats=formats).frame
    assert frame["Seen"].tolist() == ["01/02/2024"]


def test_no_header_is_remembered(write):
    formats = read_file(write("39,a,Male\n50,b,Female\n38,c,Male\n")).formats
    frame = read_file(write("41,,Female\n"), formats=formats).frame
    assert (list(frame), frame["column_3"].tolist()) == (list(formats), ["Female"])
