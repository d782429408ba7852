"""A digest of a value's content, the same in every process. If in doubt, two values differ."""

import hashlib
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from pandas.api import types
from pandas.api.types import infer_dtype
from scipy import sparse

from outfold.execution.code_identity import Code, identity_of
from outfold.tables.containers import is_frame

_ATOMS = (type(None), type(Ellipsis), bool, int, float, complex, str)


def fingerprint(value: Any) -> str:
    """Raises for a value whose content cannot be seen, such as an open connection."""
    return _Digest().of(value).hex()


class _Digest:
    """Pickle's bytes will not do: they depend on which equal objects happen to be shared."""

    def __init__(self) -> None:
        # Each value is kept beside its digest, so that no other takes its id.
        self._known: dict[int, tuple[bytes, Any]] = {}
        self._depth = self._n_codes = 0

    def of(self, value: Any) -> bytes:
        kind = type(value)
        if kind in _ATOMS:
            return _hashed(ascii(value).encode())
        if kind is bytes:
            return _hashed(b"bytes", value)
        if kind is np.ndarray and not value.dtype.hasobject:
            layout = repr((value.dtype, value.shape, np.isfortran(value))).encode()
            return _hashed(layout, value.ravel("A").view(np.uint8).data)
        if id(value) not in self._known:
            self._depth += 1
            self._n_codes += isinstance(value, Code)
            # This stands for the value wherever it is found inside itself.
            self._known[id(value)] = _hashed(b"%d %d" % (self._depth, self._n_codes)), value
            digests = [self.of(part) for part in _parts(value)]
            ordered = sorted(digests) if kind in (set, frozenset) else digests
            self._known[id(value)] = _hashed(kind.__name__.encode(), *ordered), value
            self._depth -= 1
        return self._known[id(value)][0]


def _hashed(*pieces: Any) -> bytes:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(len(piece).to_bytes(8))
        digest.update(piece)
    return digest.digest()


def _parts(value: Any) -> Any:
    """The values that together decide `value`."""
    kind = type(value)
    if kind in (list, tuple, set, frozenset):
        return value
    if kind is dict:
        return [part for pair in value.items() for part in pair]
    if kind is np.ndarray:
        return value.shape, _cells(pd.Series(value.ravel(), dtype=object))
    if kind is pd.DataFrame:
        return value.index, value.columns, value.attrs, [_cells(c) for _, c in value.items()]
    if kind is pd.Series:
        return value.index, value.name, _cells(value)
    if isinstance(value, pd.Index):
        return list(value.names), _cells(value.to_flat_index().to_series())
    if kind.__module__.startswith("polars") and is_frame(value):
        return kind, str(value.schema), value.to_pandas(use_pyarrow_extension_array=True)
    if sparse.issparse(value) and value.format in ("csr", "csc"):
        return kind, value.shape, value.data, value.indices, value.indptr
    if isinstance(value, Code):
        return identity_of(value)
    if isinstance(value, cached_property):
        return [value.func]
    return _reduced(value)


def _cells(column: pd.Series) -> Any:
    """By content, since equal columns may be laid out differently."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return dtype.categories, dtype.ordered, column.cat.codes.to_numpy()
    if isinstance(dtype, pd.DatetimeTZDtype | pd.PeriodDtype):
        return repr(dtype), column.array.asi8
    missing = column.isna().to_numpy()
    if infer_dtype(column) == "string":
        codes, texts = pd.factorize(column)
        joined = "".join(texts.tolist()).encode(errors="surrogatepass")
        lengths = np.fromiter(map(len, texts.tolist()), int)
        kinds_of_missing = (
            column[missing].tolist() if dtype.kind == "O" and dtype.name == "object" else []
        )
        return repr(dtype), codes, joined, lengths, kinds_of_missing
    values = (column if isinstance(dtype, np.dtype) else column[~missing]).to_numpy()
    return repr(dtype), missing, values.tolist() if values.dtype.hasobject else values


def _reduced(value: Any) -> list[Any]:
    """What pickle would store."""
    reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
    reduction = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduction, str):  # Known by name, as a ufunc or a memoised function is.
        if isinstance(value, np.ufunc) and not reduction.isidentifier():
            raise TypeError(f"{reduction} hides the function that it wraps")
        module = getattr(value, "__module__", None)
        owner = getattr(value, "__self__", None)
        inner = getattr(value, "__wrapped__", owner if type(owner) is types.ModuleType else None)
        return [type(value), module, reduction, inner]
    # The fourth and fifth are iterators over a container's items.
    return [*reduction[:3], *(items and list(items) for items in reduction[3:5])]
