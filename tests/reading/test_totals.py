import numpy as np
import pandas as pd
import pytest

from outfold.tables.reading import read_table

BODY = [f"r{n},{n + 10},{100 + 3 * n}" for n in range(60)]
SUMS = f"{sum(range(10, 70))},{sum(range(100, 280, 3))}"


@pytest.mark.parametrize(
    ("lines", "row"),
    [
        ([*BODY, f"Total,{SUMS}", "", "Source: ERP,,"], 62),
        ([*BODY, f",{SUMS}"], 62),
        ([*BODY, f"Yhteensä,{SUMS}"], 62),
        ([f"All,{SUMS}", *BODY], 2),
        ([*BODY, f"Gesamtergebnis,39.5,{sum(range(100, 280, 3))}"], 62),
        ([*BODY[:2], "A,21,203", *BODY[2:4], "B,25,215", "Grand Total,46,418"], 8),
    ],
)
def test_a_row_of_totals_stops_the_reading_unless_it_is_wanted(write, lines, row):
    path = write("\n".join(["name,area,price", *lines]))
    with pytest.raises(ValueError, match=f"Row {row} holds totals.*--keep-totals"):
        read_table(path)
    assert len(read_table(path, keep_totals=True)) == len(list(filter(None, lines)))


def test_a_customer_named_total_is_data(write):
    text = "customer,late,area\nAcme,0,10\nBolt,1,20\nCora,0,35\nDune,0,41\nTotal Wine,1,57\n"
    assert len(read_table(write(text))) == 5


@pytest.mark.parametrize("n_rows", [4, 8, 30])
def test_numbers_that_add_up_by_chance_are_data(write, n_rows):
    rng = np.random.default_rng(0)
    for _ in range(15):
        table = pd.DataFrame(
            {"sign": rng.choice([-1, 1], n_rows), "count": rng.poisson(0.7, n_rows)}
        )
        assert len(read_table(write(table.to_csv(index=False)))) == n_rows
