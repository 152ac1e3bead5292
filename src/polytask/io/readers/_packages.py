"""The files of SPSS, Stata, SAS and R, and of AnnData and MuData."""

from collections import Counter

import numpy as np
import pandas as pd
from scipy import sparse

from polytask._errors import InputError
from polytask._parameters import listed
from polytask._text import Names, as_text, folded, tidy
from polytask.io._files import import_extra
from polytask.io.readers._bytes import load_isolated
from polytask.io.readers._limits import check_shape
from polytask.io.readers._parquet import frame_source
from polytask.io.readers._source import ROW_NAMES, Options, SourceFile, matches, numbered_names

R_SUFFIXES = (".rds", ".rda", ".rdata")
READSTAT = {".sav": "sav", ".zsav": "sav", ".dta": "dta", ".sas7bdat": "sas7bdat", ".xpt": "xport"}


def read_statistics(content: bytes, suffix: str, options: Options) -> SourceFile:
    import_extra("pyreadstat" if suffix in READSTAT else "rdata", "stats")
    loader = ("readstat", f"read_{READSTAT[suffix]}") if suffix in READSTAT else ("r",)
    tables = load_isolated(f"a {suffix} file", content, *loader, options.encoding or "")
    names = [*tables]
    if len(names) > 1 and options.sheet:
        names = Names(tables).select([options.sheet], "`sheet`", "table")
    if len(names) != 1:
        choice = f"Choose one of {listed(tables)} with `sheet`." if tables else "It has none."
        raise InputError(f"One data frame or matrix is needed. {choice}")
    frame, labels = pd.DataFrame(tables[names[0]]), getattr(tables[names[0]], "attrs", {})
    check_shape(*frame.shape, dense=True)
    declared = matches([*labels], options.categorical)
    keys = options.spelt_columns([*labels])
    for name, own in labels.items():
        codes = frame[name].replace("", None).dropna().unique()
        # A scale with labels at its ends alone is a number. A model's column keeps its kind.
        is_number = options.expected and name not in keys
        if own and (name in declared or (not is_number and all(code in own for code in codes))):
            spelt = dict(zip(codes, as_text(np.asarray(codes)).tolist(), strict=True))
            uses = Counter(own.values())
            spelt |= {
                c: label if uses[label] == 1 else f"{label} ({c})" for c, label in own.items()
            }
            frame[name] = frame[name].map(spelt).astype("category")
    return frame_source(_with_row_names(frame))


def _with_row_names(frame: pd.DataFrame) -> pd.DataFrame:
    if frame.index.dtype.kind not in "iu":
        frame.insert(0, ROW_NAMES, frame.index.astype(str))
    return frame.reset_index(drop=True)


def read_anndata(content: bytes, options: Options) -> SourceFile:
    """Each modality is a view. The columns of `obs` describe the rows, and may give a role."""
    import_extra("h5py", "omics")
    obs, modalities = load_isolated("AnnData or MuData", content, "anndata")
    if len(modalities) > 1 and not all(m[1].index.is_unique for m in modalities.values()):
        raise InputError("Two rows of a modality have one name, so the views cannot be joined.")
    uses = Counter(name for _, _, names in modalities.values() for name in set(names))
    check_shape(len(obs), uses.total(), dense=False)
    parts = {}
    for view, (X, own, names) in modalities.items():
        alike = own.index.equals(obs.index)
        rows = np.arange(len(own)) if alike else own.index.get_indexer(obs.index)
        for name, column in (own if alike else own.reindex(obs.index)).items():
            known = obs.get(name, column)  # Each modality may have it for its own rows alone.
            obs[name] = known.astype(object).fillna(column) if view and known.hasnans else known
        prefixed = {n: f"{view}__{n}" for n in names}
        shared = {n for n in names if uses[n] > 1 or folded(prefixed[n]) in options.folded_names}
        names, repeats = numbered_names([tidy(prefixed[n] if n in shared else n) for n in names])
        part = SourceFile(columns={}, lines=np.arange(len(own)), repeats=repeats)
        if sparse.issparse(X):
            part.matrix, part.matrix_names = X, names
        else:
            check_shape(len(obs), len(names), dense=True)
            part.columns = dict(zip(names, X.astype(float).T, strict=True))
        parts[view] = part.take(rows)
    source = frame_source(_with_row_names(obs))
    source.annotations = source.names
    for view, part in parts.items():
        if clash := sorted({*part.names} & {*source.names}):
            raise InputError(f"{listed(clash)} names both a feature and a column of obs.")
        source.columns |= part.columns
        source.matrix_names += part.matrix_names
        source.repeats |= part.repeats
        source.views |= {view: part.names} if view else {}
    if matrices := [part.matrix for part in parts.values() if part.matrix is not None]:
        source.matrix = sparse.hstack(matrices, format="csr")
    return source
