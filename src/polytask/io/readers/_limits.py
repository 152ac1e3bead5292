"""What a file may hold. Each limit is checked before the memory is taken."""

from polytask._errors import InputError

MAX_BYTES = 2**31  # Of one file, once decompressed.
MAX_CELLS = 200_000_000  # Of a dense table.
MAX_COLUMNS = 2_000_000
MAX_ROWS = 50_000_000


class LimitError(InputError):
    pass


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise LimitError(f"The content is larger than the limit of {MAX_BYTES:,} bytes.")


def check_shape(rows: int, columns: int, *, dense: bool) -> None:
    for count, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns if dense else 0, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise LimitError(
                f"A table of {rows:,} x {columns:,} is larger than the limit of {limit:,} {unit}."
            )
