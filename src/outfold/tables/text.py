"""pandas 3's text dtype, by a name that pandas 2 knows too: Arrow strings, with NaN for missing."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

TEXT = (
    pd.StringDtype("pyarrow_numpy")
    if pd.__version__.startswith("2.2")
    else pd.StringDtype("pyarrow", np.nan)
)


def from_arrow_data(data: Any, **options: Any) -> Any:
    """A Series or a frame, with strings as `TEXT`."""
    text_types = dict.fromkeys((pa.string(), pa.large_string()), TEXT)
    return data.to_pandas(types_mapper=text_types.get, **options)
