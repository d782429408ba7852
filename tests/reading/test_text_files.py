import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import assert_frame_equal

from outfold.tables.reading import decoding, read_file, read_table

TEXT = 'city,price,rooms\nZürich,12.5,3\n"Köln, Süd",7.25,2\nLyon,,4\n'
TABLE = pd.DataFrame(
    {"city": ["Zürich", "Köln, Süd", "Lyon"], "price": [12.5, 7.25, np.nan], "rooms": [3, 2, 4]}
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
def test_encodings_and_separators(write, encoding, separator):
    path = write(TABLE.to_csv(index=False, sep=separator), encoding=encoding)
    assert_frame_equal(read_table(path), TABLE)


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.rstrip(),
        TEXT.replace("3\n", "3\n\n  \n,,\n") + ",,\n\n",
        TEXT.replace("\n", ",,\n"),
        TEXT.replace("\n", ",\n").replace("rooms,", "rooms"),
        TEXT.replace("rooms", "rooms,"),
        TEXT.replace("price", " price\t"),
        "Flats sold\n\n" + TEXT,
        "Flats sold,,\n,,\n" + TEXT,
        "Exported,2024-01-31\nBy,Ann\n\n" + TEXT,
        "Place,Details,\n" + TEXT,
        "sep=,\n" + TEXT,
        'price, city, rooms\n12.5, Zürich, 3\n7.25, "Köln, Süd", 2\n, Lyon, 4\n',
    ],
)
def test_layouts(write, text):
    assert_frame_equal(read_table(write(text)), TABLE, check_like=True)


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        (".csv.gz", gzip.compress),
        (".csv.BZ2", bz2.compress),
        (".csv.xz", lzma.compress),
        (".csv.zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
        (".xls", bytes),
    ],
)
def test_compressed_and_misnamed_files(write, suffix, compress):
    assert_frame_equal(read_table(write(compress(TEXT.encode()), suffix)), TABLE)


def test_zip_holds_one_table(tmp_path):
    path = tmp_path / "flats.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("flats.csv", TEXT)
    assert_frame_equal(read_table(path), TABLE)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("more.csv", TEXT)
    with pytest.raises(ValueError, match="2 files"):
        read_table(path)


def test_named_encoding_and_separator(write):
    path = write("\n".join(["город цена", "Пермь   5"]), encoding="cp1251")
    frame = read_table(path, encoding="cp1251", separator=" ")
    assert frame.to_dict("list") == {"город": ["Пермь"], "цена": [5]}


def test_a_quote_far_down_the_file(write):
    frame = read_table(
        write("a,b\n" + "1,plain\n" * 3000 + '2,"two, ""quoted""\nlines"\n3,end\n'),
        column_kinds={"b": "text"},
    )
    assert frame["b"].tolist()[-2:] == ['two, "quoted"\nlines', "end"]
    assert len(frame) == 3002


def test_one_column(write):
    assert read_table(write("name\nAnn Lee\nBo Li\n"))["name"].tolist() == ["Ann Lee", "Bo Li"]
    assert read_table(write("x\n1,5\n2,5\n"), separator=";")["x"].tolist() == [1.5, 2.5]


def test_only_unnamed_empty_columns_are_dropped(write):
    frame = read_table(write(",a,,b\n0,x,,\n1,y,,\n"))
    assert list(frame) == ["column_1", "a", "b"]
    assert frame["b"].isna().all()


@pytest.mark.parametrize("text", ["39, Male\n50, Female\n38, Male\n", "p,x\ne,x\np,b\n"])
def test_a_recurring_word_shows_that_there_is_no_header(write, text):
    frame = read_table(write(text))
    assert (list(frame), len(frame)) == (["column_1", "column_2"], 3)


def test_a_first_row_of_numbers_needs_the_option(write):
    path = write("\n2023,2024\n1,2\n3,4\n")
    with pytest.raises(ValueError, match=r"--header 0.*--header 2"):
        read_table(path)
    assert read_table(path, header=0)["column_1"].tolist() == [2023, 1, 3]
    assert read_table(path, header=2)["2023"].tolist() == [1, 3]


def test_a_table_of_words_keeps_every_row(write):
    frame = read_table(write(",size,colour\na,big,red\nb,small,blue\n"))
    assert frame["size"].tolist() == ["big", "small"]


def test_cells_keep_the_spelling_of_the_file(write):
    reading = read_file(write("paid;price\n TRUE ;1,50 €\n;\nfalse;2,00 €\n"))
    assert reading.cells.to_dict("list") == {
        "paid": ["TRUE", "false"],
        "price": ["1,50 €", "2,00 €"],
    }
    assert reading.frame.to_dict("list") == {"paid": [True, False], "price": [1.5, 2.0]}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        (" \n\n", {}, "empty"),
        ("a,b\n", {}, "no rows"),
        ("a,b\n,\n", {}, "no rows"),
        ("a,b\n1,2\n\n3,4,5\n6,7\n", {}, "Line 4 has 3 cells where 2"),
        ("a,b\n1,2\n3\n6,7\n", {}, "Line 3 has 1 cell where 2"),
        ("a,b\n1,2,3\n4,5,6\n", {}, "Line 2 has 3 cells where 2"),
        ("a,b,c\n1,x,\n2,y,z,\n3,x,\n", {}, "Line 3 has 4 cells"),
        ("a,b\n" + "1,x\n" * 200 + '2,"y\n3,z\n', {}, "quote on line 202"),
        ("a,b\n" + "1,x\n" * 200 + '2,"y\n3,"z\n4,w\n', {}, "quote on line 202"),
        ("a,b,a\n1,2,3\n", {}, "Columns 1 and 3 are both named 'a'"),
        ("a,b\nx,1\ny,2\nTotal,3\n", {}, "Row 4 holds totals"),
        (bytes(range(256)) * 4, {}, "binary"),
        (b"PK\x03\x04junk", {}, "workbook cannot be opened"),
        (b"PAR1\x15junk", {}, "Parquet file is damaged"),
        (TEXT, {"encoding": "ascii"}, "--encoding"),
        (TEXT, {"encoding": "klingon"}, "--encoding"),
        (TEXT, {"separator": "::"}, "--separator"),
        (TEXT, {"header": 9}, "--header"),
        (TEXT, {"column_kinds": {"prise": "number"}}, "nearest name is 'price'"),
        (TEXT, {"column_kinds": {"price": "float"}}, "'float' is not a column kind"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_names_the_file_and_the_cause(write, content, options, message):
    path = write(content)
    with pytest.raises(ValueError, match=message) as raised:
        read_table(path, **options)
    assert path.name in str(raised.value)


def test_paths_that_are_not_tables(write, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(ValueError, match="folder"):
        read_table(tmp_path)
    with pytest.raises(ValueError, match="cannot be unpacked"):
        read_table(write(gzip.compress(TEXT.encode())[:-9], ".gz"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_large_file_is_read_past_its_opening(write, monkeypatch, encoding):
    monkeypatch.setattr(decoding, "OPENING_BYTES", 2000)
    monkeypatch.setattr(decoding, "_MAPPED_FROM_BYTES", 2000)
    table = pd.concat([TABLE] * 200, ignore_index=True)
    assert_frame_equal(read_table(write(table.to_csv(index=False), encoding=encoding)), table)


def test_a_late_change_of_encoding_is_refused(write, monkeypatch):
    monkeypatch.setattr(decoding, "OPENING_BYTES", 2000)
    path = write("a,b\n" + "1,Lyon\n" * 500 + "2,Köln\n", encoding="cp1252")
    with pytest.raises(ValueError, match="--encoding"):
        read_table(path)
    assert read_table(path, encoding="cp1252")["b"].iloc[-1] == "Köln"
