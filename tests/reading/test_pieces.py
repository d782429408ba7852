import pandas as pd
import pytest
from helpers import assert_frame_equal

from outfold.tables.reading import Pieces, cells, decoding, header, read_file, sources


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(cells, "PIECE_ROWS", 10)
    monkeypatch.setattr(decoding, "OPENING_BYTES", 200)
    monkeypatch.setattr(header, "_HEAD_ROWS", 3)
    monkeypatch.setattr(sources, "_WHOLE_BYTES", 400)


def joined(path, **options):
    pieces = list(Pieces(path, **options))
    assert len(pieces) > 2
    assert max(len(piece.frame) for piece in pieces) <= 10
    return pd.concat([piece.frame for piece in pieces], ignore_index=True)


def test_the_last_row_settles_how_the_first_are_read(write):
    formats = read_file(write("day;size\n2024-01-31;2\n")).formats
    path = write("day;size\n" + "01/02/2024;1.234\n" * 39 + "31/12/2024;1.234,5\n")
    frame = joined(path, formats=formats)
    assert frame.iloc[0].tolist() == [pd.Timestamp("2024-02-01"), 1234]
    assert_frame_equal(frame, read_file(path, formats=formats).frame)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_cell_may_span_the_end_of_a_piece(write, encoding, end):
    notes = [f"café {n}" + f"{end}more, and more" * (n % 4) for n in range(40)]
    rows = [f'{n},"{note}"{end}' for n, note in enumerate(notes)]
    path = write(f"n,note{end}" + "".join(rows), encoding=encoding)
    assert joined(path)["n"].tolist() == list(range(40))
    assert [note for piece in Pieces(path) for note in piece.cells["note"]] == notes
    assert sum(piece.empty_rows for piece in Pieces(path)) == read_file(path).empty_rows == 0


def test_a_column_without_a_name_is_in_every_piece_or_none(write):
    path = write("left,right,,\n" + "1000,2000,,\n" * 39 + "1000,2000,late,\n")
    assert {tuple(piece.cells) for piece in Pieces(path)} == {("left", "right", "column_3")}


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("west;1.5;9\n", "Line 52 has 3 cells"),
        ('west;"1.5\neast;2.5\n', "quote on line 52"),
        ("Total;75\n", "Row 52 holds totals"),
        ("Total;75\n" + "note;\n" * 12, "Row 52 holds totals"),
    ],
)
def test_a_late_fault_is_found_before_the_first_piece_is_given(write, ending, message):
    with pytest.raises(ValueError, match=message):
        Pieces(write("region;size\n" + "north;1.5\n" * 50 + ending))


def test_a_contradiction_in_the_last_piece_stops_the_first(write):
    formats = read_file(write("region;size\nnorth;1,5\n")).formats
    path = write("region;size\n" + "north;1.200\n" * 50 + "west;950.5\n")
    with pytest.raises(ValueError, match=r"'950\.5' in row 52"):
        next(iter(Pieces(path, formats=formats)))
