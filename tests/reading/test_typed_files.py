from datetime import date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import assert_frame_equal

from outfold.tables.reading import read_table


@pytest.fixture
def workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Exported on Monday"])
    flats = book.create_sheet("Flats")
    for row in (
        [None, "Flats sold"],
        [],
        [None, "zip", "price", "rooms", "sold", "paid", "tax"],
        [None, "01234", 1.234, 3, date(2024, 2, 1), True, "1,5"],
        [],
        [None, 98001, "n/a", 2, datetime(2024, 3, 1, 12), False, "2,5"],
    ):
        flats.append(row)
    other = book.create_sheet("Other")
    other.append(["a"])
    other.append([1])
    book.create_sheet("Empty")
    book.save(tmp_path / "flats.xlsx")
    return tmp_path / "flats.xlsx"


def test_the_sheet_that_holds_a_table(workbook):
    expected = pd.DataFrame(
        {
            "zip": ["01234", "98001"],
            "price": [1.234, np.nan],
            "rooms": [3, 2],
            "sold": [datetime(2024, 2, 1), datetime(2024, 3, 1, 12)],
            "paid": [True, False],
            "tax": [1.5, 2.5],
        }
    )
    assert_frame_equal(read_table(workbook), expected)
    assert_frame_equal(read_table(workbook, header=3), expected)


@pytest.mark.parametrize("sheet", ["Other", "other", 3, "3"])
def test_a_sheet_by_name_or_number(workbook, sheet):
    assert read_table(workbook, sheet=sheet).to_dict("list") == {"a": [1]}


def test_a_missing_or_empty_sheet(workbook):
    with pytest.raises(ValueError, match=r"--sheet.*'Flats', 'Other'"):
        read_table(workbook, sheet="Houses")
    with pytest.raises(ValueError, match="empty"):
        read_table(workbook, sheet="Empty")


def test_two_tables_need_the_option(workbook):
    book = openpyxl.load_workbook(workbook)
    book["Other"].append([2, 3])
    book.save(workbook)
    with pytest.raises(ValueError, match=r"'Flats', 'Other'.*--sheet"):
        read_table(workbook)


def test_parquet_types_become_the_usual_ones(tmp_path):
    pd.DataFrame(
        {
            "small": np.array([1, 2], dtype="int8"),
            "gappy": pd.array([1, None], dtype="Int64"),
            "money": [Decimal("1.250"), Decimal("2.500")],
            "day": [date(2024, 2, 1), None],
            "zoned": pd.to_datetime(["2024-01-01 12:00+02:00"] * 2),
            "paid": [True, None],
            "level": pd.Categorical(["NA", "EU"]),
            "store": pd.Categorical([7, 8]),
            "zip": ["98001", None],
        },
        index=[9, 4],
    ).to_parquet(tmp_path / "table.parquet", index=True)
    expected = pd.DataFrame(
        {
            "small": [1, 2],
            "gappy": [1, np.nan],
            "money": [1.25, 2.5],
            "day": [datetime(2024, 2, 1), None],
            "zoned": [datetime(2024, 1, 1, 10)] * 2,
            "paid": pd.array([True, None], dtype="boolean"),
            "level": ["NA", "EU"],
            "store": ["7", "8"],
            "zip": ["98001", None],
        }
    )
    assert_frame_equal(read_table(tmp_path / "table.parquet"), expected)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [([1.234, 2.125, "1,5"], [1.234, 2.125, 1.5]), ([0.25, 0.5, "15%"], [0.25, 0.5, 0.15])],
)
def test_a_typed_number_stays_itself_among_text(tmp_path, cells, expected):
    pd.DataFrame({"n": 1, "x": cells}).to_excel(tmp_path / "mixed.xlsx", index=False)
    assert read_table(tmp_path / "mixed.xlsx")["x"].tolist() == expected


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_frame_can_be_edited(tmp_path, suffix):
    table = pd.DataFrame({"n": [1, 2], "x": [2.5, 3.5], "paid": [True, False], "note": ["a", "b"]})
    table["day"] = pd.to_datetime(["2024-01-31", "2024-02-01"])
    getattr(table, f"to_{suffix}")(path := tmp_path / f"table.{suffix}", index=False)
    frame = read_table(path)
    for name in frame:
        frame.loc[0, name] = table.loc[1, name]
    assert frame.iloc[0].tolist() == table.iloc[1].tolist()
