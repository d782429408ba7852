import numpy as np
import pandas as pd
import pytest
from helpers import assert_frame_equal
from pandas.testing import assert_series_equal

from outfold.tables.reading import infer_format, read_file, read_table


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "-2", "+3"], [1, -2, 3]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["1.5", "2e3", ".5", "-inf"], [1.5, 2000, 0.5, -np.inf]),
        (["1,5", "2", "1.234"], [1.5, 2, 1234]),
        (["1,234.5", "12", "1,23,456"], [1234.5, 12, 123456]),
        (["1.234.567,5", "1\N{NO-BREAK SPACE}234,5"], [1234567.5, 1234.5]),
        (["1'234.50", "2 000"], [1234.5, 2000]),
        (["1,234", "12"], [1234, 12]),
        (["1.234", "12"], [1.234, 12]),
        (["$1,200.50", "-$3", "$-4", "($5)", "6", "7 USD"], [1200.5, -3, -4, -5, 6, 7]),
        (["\N{MINUS SIGN}1.5", "2.5-"], [-1.5, -2.5]),
        (["$1,234.00", "$(1,234.00)", "$-", "$   12.00", "$ -"], [1234, -1234, 0, 12, 0]),
        (["1,50 €", "- €", "(2,50) €"], [1.5, 0, -2.5]),
        (["12%", "0", "2.5 %"], [0.12, 0, 0.025]),
        (["12 kg", "7.5 kg"], [12, 7.5]),
        (["1", "NA", "n/a", " ", "?", "-", "None", "#DIV/0!"], [1] + [np.nan] * 7),
    ],
)
def test_numbers(write_column, cells, expected):
    frame = read_table(write_column(cells))
    assert_series_equal(frame["x"], pd.Series(expected, name="x"))


@pytest.mark.parametrize(
    "cells",
    [
        ["01234", "98001"],
        ["98001"] * 1500 + ["01234"],
        ["12345678901234567890123", "12345678901234567890124"],
        ["NA", "None", "DE", "null", "-"],
        ["0", "1", "2", "3+"] * 5,
        ["$5", "€6", "$7", "€8"],
        ["1 day", "2 weeks", "3 years"],
        ["1.2.10", "1.3.11"],
        ["18.00.00", "10.11.12", "19.30.00"],
        [*map(str, range(100, 160)), *(f"PC {n}" for n in range(20))],
        ["yes", "no"],
        ["a", "A", "Aa", "AA"],
    ],
)
def test_words_stay_as_written(write_column, cells):
    assert_frame_equal(read_table(write_column(cells))[["x"]], pd.DataFrame({"x": cells}))


def test_levels_take_their_commonest_spelling(write_column):
    cells = ["New York", "new  york", "New York", "NEW YORK", "?"]
    assert read_table(write_column(cells))["x"].fillna("gap").tolist() == ["New York"] * 4 + ["gap"]
    assert read_table(write_column(cells), column_kinds={"x": "text"})["x"][3] == "NEW YORK"


def test_booleans(write_column):
    assert read_table(write_column(["TRUE", "false"]))["x"].dtype == bool
    frame = read_table(write_column(["Yes", "n", ""]), column_kinds={"x": "boolean"})
    assert_series_equal(frame["x"], pd.Series([True, False, None], dtype="boolean", name="x"))


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y"),
        *("%Y-%m-%d %H:%M", "%Y%m%dT%H%M%S", "%m/%d/%Y %I:%M:%S %p", "%a, %d %b %Y %H:%M:%S GMT"),
    ],
)
def test_dates(write_column, spelling):
    minutes = np.random.default_rng(0).integers(0, 10**6, 40)
    moments = pd.Series(pd.Timestamp("2023-01-01") + pd.to_timedelta(minutes, unit="min"), name="x")
    expected = (moments if "%M" in spelling else moments.dt.normalize()).astype("datetime64[us]")
    expected[3] = None
    cells = expected.dt.strftime(spelling).fillna("n/a")
    assert_series_equal(read_table(write_column(cells))["x"], expected)


def test_time_zones_become_utc(write_column):
    frame = read_table(write_column(["2024-01-01T12:00:00+02:00", "2024-01-01T10:00:00Z"]))
    assert (frame["x"] == pd.Timestamp("2024-01-01 10:00")).all()


def test_digits_are_dates_only_when_declared(write_column):
    path = write_column(["20240115", "45306"])
    assert read_table(path)["x"].dtype == "int64"
    assert (read_table(path, column_kinds={"x": "date"})["x"] == pd.Timestamp("2024-01-15")).all()


def test_ambiguous_dates_need_the_option(write_column):
    path = write_column(["01/01/2024", "01/02/2024"])
    with pytest.raises(ValueError, match=r"'x'.*'01/02/2024'.*--dayfirst.*--no-dayfirst"):
        read_table(path)
    assert read_table(path, dayfirst=True)["x"][1] == pd.Timestamp("2024-02-01")
    assert read_table(path, dayfirst=False)["x"][1] == pd.Timestamp("2024-01-02")


def test_ambiguous_numbers_need_the_option(write_column):
    path = write_column(["1,234", "5"], separator=";")
    with pytest.raises(ValueError, match=r"'1,234'.*--decimal"):
        read_table(path)
    assert read_table(path, decimal=",")["x"].tolist() == [1.234, 5]
    assert read_table(path, decimal=".")["x"].tolist() == [1234, 5]


def test_one_column_settles_another(write):
    frame = read_table(write("a;b;c;d\n1.234;2,5;01/02/2024;13/02/2024\n"))
    assert (frame["a"][0], frame["c"][0]) == (1234, pd.Timestamp("2024-02-01"))


def test_a_typo_does_not_turn_numbers_into_words(write_column):
    path = write_column([*range(1200), "about 7"])
    with pytest.raises(ValueError, match=r"row 1202 has 'about 7'.*x=number"):
        read_table(path)
    reading = read_file(path, column_kinds={"x": "number"})
    assert (reading.unreadable, reading.frame["x"].count()) == ({"x": 1}, 1200)


@pytest.mark.parametrize("n_words", [6, 70])
def test_nor_do_many_stray_words(write_column, n_words):
    with pytest.raises(ValueError, match=r"row 2 has 'tbc'.*x=number"):
        read_table(write_column(["tbc"] * n_words + list(range(100 - n_words))))


@pytest.mark.parametrize("cells", [["Jan-24", "Feb-24"], ["01/2024", "2/2024"]])
def test_months(write_column, cells):
    expected = [pd.Timestamp("2024-01-01"), pd.Timestamp("2024-02-01")]
    assert read_table(write_column(cells))["x"].tolist() == expected


def test_what_pandas_writes_comes_back_exactly(write):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"small": random.normal(size=1500) * 1e-7, "count": random.integers(-9, 10**12, 1500)}
    )
    for options in ({}, {"sep": ";", "decimal": ","}):
        path = write(table.to_csv(index=False, **options))
        assert_frame_equal(read_table(path), table, check_exact=True)


@pytest.mark.parametrize("dtype", ["str", "string[python]", object, "category"])
def test_a_frame_column_keeps_its_index_and_name(dtype):
    series = pd.Series(["20141013T000000", None], index=[7, 7], name="sold", dtype=dtype)
    expected = pd.Series(["2014-10-13", None], index=[7, 7], name="sold", dtype="datetime64[us]")
    assert_series_equal(infer_format(series).parse(series), expected)


def test_infer_format_needs_every_cell_to_fit():
    assert infer_format(pd.Series(["2024-01-01", "2024-01-02", "soon"])).kind == "category"
    assert infer_format(pd.Series([f"sold on day {day}" for day in range(99)])).kind == "text"
    with pytest.raises(ValueError, match="dayfirst"):
        infer_format(pd.Series(["01/02/2024"]))
    assert infer_format(pd.Series(["01/02/2024"]), dayfirst=True).dayfirst is True
