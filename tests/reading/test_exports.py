"""Joined files, several problems at once, durations, zones and far dates."""

import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import assert_frame_equal

from outfold import read_table
from outfold.tables.reading import Pieces, read_file

ROWS = pd.DataFrame({"town": ["Ayr", "Ely"] * 10, "rent": range(500, 520), "area": [30.5] * 20})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("options", [{}, {"quoting": 1}, {"index": True}, {"sep": ";"}])
def test_a_repeated_header_is_skipped(tmp_path, encoding, options):
    def export(frame):
        return frame.to_csv(**{"index": False} | options).encode(encoding)

    (tmp_path / "one.csv").write_bytes(export(ROWS))
    (tmp_path / "two.csv").write_bytes(export(ROWS[:7]) + export(ROWS[7:]))
    assert_frame_equal(read_table(tmp_path / "two.csv"), read_table(tmp_path / "one.csv"))
    assert [piece.empty_rows for piece in Pieces(tmp_path / "two.csv")] == [0]


def test_a_repeated_header_is_skipped_in_a_workbook(tmp_path):
    header = pd.DataFrame([ROWS.columns], columns=ROWS.columns)
    pd.concat([ROWS[:7], header, ROWS[7:]]).to_excel(tmp_path / "t.xlsx", index=False)
    assert_frame_equal(read_table(tmp_path / "t.xlsx"), ROWS)


def test_one_message_lists_every_problem_but_those_of_unused_columns(tmp_path):
    lines = [f"{n}.5,{n % 9 + 1:02}/02/2024,{n}.25,x,y" for n in range(30)]
    lines[3], lines[8], lines[9] = "oops,01/02/2024,1.5,x,y", "1.5,01/02/2024,ask,x,y", "1,2"
    (tmp_path / "t.csv").write_text("\n".join(["rent,day,fee,note,note", *lines]))
    for read in (read_file, Pieces):
        with pytest.raises(ValueError, match="5 problems") as error:
            read(tmp_path / "t.csv")
        assert all(
            part in str(error.value) for part in ("oops", "ask", "Line 11", "'day'", "'note'")
        )
        with pytest.raises(ValueError, match="2 problems") as error:
            read(tmp_path / "t.csv", unused=["fee", "day", "note"])
        assert "oops" in str(error.value)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["01:23:45", "100:00:00", "-0:00:01.5"], [5025, 360_000, -1.5]),
        (["2h 50m", "45m", "1d 2s"], [10_200, 2700, 86_402]),
        (["45 min", "2 hours", "1 day, 0:00:01"], [2700, 7200, 86_401]),
        (["22:20", "9:05", "00:00"], [80_400, 32_700, 0]),
        (["59:30", "1:02:10", "12:00"], [3570, 3730, 720]),
        (["10:20 PM", "12:01 am", "PT1M"], [80_400, 60, 60]),
        (["PT1.5H", "P1DT2.5M", "PT2H50M"], [5400, 86_550, 10_200]),
        (["45 min", "30 min", "5 min"], [45, 30, 5]),
    ],
)
def test_durations_in_text(tmp_path, cells, numbers):
    pd.DataFrame({"took": cells, "n": [1, 2, 7]}).to_csv(tmp_path / "t.csv", index=False)
    assert read_table(tmp_path / "t.csv")["took"].tolist() == numbers


def test_durations_in_parquet_and_excel(tmp_path):
    from openpyxl import Workbook

    spans = [datetime.timedelta(seconds=seconds) for seconds in (5, 7200, 200_000)]
    times = [datetime.time(0, 0, 5), datetime.time(2), datetime.time(22, 20)]
    pq.write_table(pa.table({"took": spans, "at": times}), tmp_path / "t.parquet")
    book = Workbook()
    for row in [("took", "at"), *zip(spans, times, strict=True)]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    for name in ("t.parquet", "t.xlsx"):
        assert read_table(tmp_path / name).to_numpy().tolist() == [
            [5, 5],
            [7200, 7200],
            [200_000, 80_400],
        ]


def test_a_later_file_whose_times_lost_their_zone_is_refused(tmp_path):
    for name, zone in (("first.csv", "+02:00"), ("later.csv", "")):
        (tmp_path / name).write_text(f"at,n\n2024-01-31 10:00{zone},1\n2024-02-01 11:00{zone},5")
    with pytest.raises(ValueError, match=r"'at'.*no time zone"):
        read_file(tmp_path / "later.csv", formats=read_file(tmp_path / "first.csv").formats)


def test_the_last_day_of_9999_in_old_parquet(tmp_path):
    ends = [datetime.datetime(9999, 12, 31), datetime.datetime(2020, 1, 1)]
    table = pa.table({"ends": ends})
    pq.write_table(
        table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert read_table(tmp_path / "t.parquet")["ends"].tolist() == ends
