"""A check of a version 5 MATLAB file's nested elements, before SciPy reads them.

SciPy trusts each element's type and shape: a wrong type ends the process, and a huge shape inside
a cell takes the memory.
"""

import math
import struct
import zlib
from collections.abc import Iterator

from polytask.io import _limits

_HEADER_BYTES, _TAG_BYTES = 128, 8
_MATRIX, _COMPRESSED = 14, 15
_DATA_TYPES = frozenset([1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18])
_CELL, _CHARACTERS, _SPARSE, _LAST_NUMERIC = 1, 4, 5, 15
_COMPLEX = 0x800
_MAX_DEPTH = 32


def check_elements(content: bytes) -> None:
    order = {b"IM": "<", b"MI": ">"}.get(content[_HEADER_BYTES - 2 : _HEADER_BYTES])
    if order is None:
        raise ValueError("it has no header of version 5 or later")
    total = 0
    for kind, data in _elements(memoryview(content)[_HEADER_BYTES:], order):
        if kind == _COMPRESSED:
            tag = zlib.decompressobj().decompress(data[:1024], _TAG_BYTES)
            size = _TAG_BYTES + struct.unpack(order + "II", tag)[1]
            total += size
            _limits.check_bytes(total)
            inflated = memoryview(zlib.decompressobj().decompress(data, size))
            kind, data = next(_elements(inflated, order))
        if kind != _MATRIX:
            raise ValueError("an element is not a variable")
        _check_matrix(data, order, 0)


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    position = 0
    while position + _TAG_BYTES <= len(data):
        kind, size = struct.unpack_from(order + "II", data, position)
        if kind >> 16:  # Up to four bytes are packed into the tag.
            yield kind & 0xFFFF, data[position + 4 : position + 4 + min(kind >> 16, 4)]
            position += _TAG_BYTES
            continue
        position += _TAG_BYTES
        if position + size > len(data):
            raise ValueError("an element is cut short")
        yield kind, data[position : position + size]
        position += size if kind == _COMPRESSED else -(-size // 8) * 8


def _check_matrix(data: memoryview, order: str, depth: int) -> None:
    if not len(data):
        return
    parts = list(_elements(data, order))
    flags = struct.unpack(order + "II", parts[0][1])[0]
    form, kinds = flags & 0xFF, [kind for kind, _ in parts]
    if depth > _MAX_DEPTH or not _DATA_TYPES.issuperset(set(kinds) - {_MATRIX}):
        raise ValueError("an element has no valid type")
    if form <= _LAST_NUMERIC:
        count = math.prod(struct.unpack(f"{order}{len(parts[1][1]) // 4}I", parts[1][1]))
        if form != _SPARSE:
            _limits.check_count(count)
        if form == _CELL:
            whole = kinds[3:] == [_MATRIX] * min(count, len(kinds))
        elif form >= _CHARACTERS:
            expected = (6 if form == _SPARSE else 4) + bool(flags & _COMPLEX)
            whole = len(kinds) == expected and _MATRIX not in kinds
        else:
            whole = count <= len(data)
        if not whole:
            raise ValueError("a variable's parts do not match its class and shape")
    for kind, part in parts:
        if kind == _MATRIX:
            _check_matrix(part, order, depth + 1)
