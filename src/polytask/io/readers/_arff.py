"""ARFF, dense and sparse, with labels named by MEKA's `-C` or by Mulan's XML file."""

import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

import numpy as np
from scipy import sparse

from polytask._errors import InputError
from polytask._parameters import listed
from polytask._text import NUMBER, TEXT, Names, tidy
from polytask._typing import Array
from polytask.io.readers._bytes import library_errors, open_bytes
from polytask.io.readers._cells import text_of
from polytask.io.readers._limits import check_shape
from polytask.io.readers._source import Options, SourceFile, require_distinct

Lines = Iterator[tuple[int, str]]

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BEFORE_COMMENT = re.compile(rf"""(?:{_QUOTED}|[^'"%]++)*+""")
_FIELD = re.compile(rf"""((?:{_QUOTED}|[^'",]++)*+),""")
_ALL_FIELDS = re.compile(rf"(?:{_FIELD.pattern})++")
_WORD = re.compile(rf"""{_QUOTED}|[^\s,]++""")  # Weka also takes tabs and spaces for commas.
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(.+)", re.IGNORECASE)
_LABEL_COUNT = re.compile(r"[\s:]-[Cc]\s+(-?[0-9]{1,9})\b")
_CHUNK_VALUES = 100_000


@dataclass(frozen=True)
class _Attribute:
    name: str
    numeric: bool
    levels: tuple[str, ...] = ()

    @property
    def omitted(self) -> str:
        """The value that a sparse row leaves out."""
        return self.levels[0] if self.levels else "0" if self.numeric else ""


def read_arff(text: IO[str], path: Path, options: Options) -> SourceFile:
    lines = _content_lines(text)
    relation, attributes = _header(lines)
    names = [attribute.name for attribute in attributes]
    require_distinct(names)
    source = _data(lines, attributes)
    if not options.expected:  # A model knows its labels, and new data need not have them.
        source.targets = _labels(relation, names, path, options, source.notices)
    return source


def _content_lines(text: IO[str]) -> Lines:
    for number, line in enumerate(text, start=1):
        if "%" in line and (before := _BEFORE_COMMENT.match(line)):
            line = before.group() if line.startswith("%", before.end()) else line
        if line := line.strip():
            yield number, line


def _fields(text: str, line: int) -> list[str]:
    if "'" not in text and '"' not in text:
        return text.split(",")
    if not _ALL_FIELDS.fullmatch(text := text + ","):
        raise InputError(f"Line {line} has a quote that is not closed.")
    return _FIELD.findall(text)


def _unquoted(text: str) -> str:
    text = text.strip()
    if text in ("'?'", '"?"'):  # It keeps its quotes, since a bare one is a missing value.
        return "'?'"
    if len(text) > 1 and text[0] in "'\"" and text[-1] == text[0]:
        text = re.sub(r"\\(.)", lambda m: " " if m[1] in "nrt" else m[1], text[1:-1])
    return tidy(text)


def _header(lines: Lines) -> tuple[str, list[_Attribute]]:
    relation = ""
    attributes: list[_Attribute] = []
    for number, line in lines:
        if line.lower().startswith("@relation"):
            relation = line
        elif line.lower() == "@data" and attributes:
            return relation, attributes
        elif match := _ATTRIBUTE.fullmatch(line):
            attributes.append(_attribute(_unquoted(match[1]), match[2], number))
            check_shape(0, len(attributes), dense=False)
        else:
            raise InputError(f"Line {number} should be like '@attribute name numeric'.")
    raise InputError("The ARFF header has no @data line after it.")


def _attribute(name: str, kind: str, line: int) -> _Attribute:
    if kind.startswith("{") and kind.endswith("}"):
        levels = tuple(_unquoted(level) for level in _fields(kind[1:-1], line))
        # Two numeric levels, such as {0,1}, are a number; more are categories.
        return _Attribute(name, len(levels) <= 2 and all(map(NUMBER.fullmatch, levels)), levels)
    word = kind.split()[0].lower()
    if word not in ("numeric", "real", "integer", "string", "date"):
        raise InputError(f"Line {line} gives {name!r} the type {kind[:40]!r}, which is not read.")
    return _Attribute(name, word not in ("string", "date"))


def _entries(lines: Lines, width: int) -> tuple[Array, Array, Array, Array, bool]:
    """Line numbers, row lengths, each value's column and text, and whether any row is sparse."""
    numbers, sizes, columns = array("q"), array("q"), array("i")
    pending: list[str] = []
    blocks, any_sparse = [], False
    for number, line in lines:
        if line.startswith("{") and line.endswith("}"):
            any_sparse = True
            positions, values = _sparse_row(line[1:-1], width, number)
            columns.extend(positions)
        else:
            values = _fields(line, number)
            values = values if len(values) == width else _WORD.findall(line)
            if len(values) != width:
                raise InputError(
                    f"Line {number} has {len(values)} values, but there are {width} attributes."
                )
            columns.extend(range(width))
        numbers.append(number)
        sizes.append(len(values))
        pending += map(_unquoted, values) if "'" in line or '"' in line else values
        if len(pending) > _CHUNK_VALUES:
            check_shape(len(numbers), width, dense=not any_sparse)
            blocks.append(np.array(pending, dtype=TEXT))
            pending = []
    cells = np.strings.strip(np.concatenate([*blocks, np.array(pending, dtype=TEXT)]))
    return np.asarray(numbers), np.asarray(sizes), np.asarray(columns), cells, any_sparse


def _sparse_row(text: str, width: int, line: int) -> tuple[list[int], list[str]]:
    pairs = [field.split(None, 1) for field in _fields(text, line)] if text.strip() else []
    if "\t" in text and len(words := _WORD.findall(text)) % 2 == 0:
        pairs = [words[j : j + 2] for j in range(0, len(words), 2)]
    try:
        positions, values = [int(position) for position, _ in pairs], [value for _, value in pairs]
    except ValueError:
        raise InputError(f"Line {line} is not like '{{3 0.5, 7 1}}' (position, value).") from None
    if positions and not (min(positions) >= 0 and max(positions) < width):
        raise InputError(f"Line {line} has a position outside 0 to {width - 1}.")
    if len(set(positions)) < len(positions):
        raise InputError(f"Line {line} gives one position twice.")
    return positions, values


def _data(lines: Lines, attributes: list[_Attribute]) -> SourceFile:
    numbers, sizes, columns, cells, any_sparse = _entries(lines, len(attributes))
    stays_sparse = [any_sparse and a.numeric and float(a.omitted) == 0 for a in attributes]
    check_shape(len(numbers), stays_sparse.count(False), dense=True)
    # Sorted by column, the positions of each attribute's values in `cells`.
    starts = np.concatenate([[0], np.cumsum(sizes)])
    shape = (len(numbers), len(attributes))
    places = sparse.csr_array((np.arange(len(cells)), columns, starts), shape=shape).tocsc()
    values = np.zeros(len(cells))
    source = SourceFile(columns={}, lines=numbers, unit="line")
    for j, attribute in enumerate(attributes):
        span = slice(places.indptr[j], places.indptr[j + 1])
        rows = places.indices[span]
        given = _checked(cells[places.data[span]], attribute, numbers[rows])
        if stays_sparse[j]:
            values[span] = given
            source.matrix_names.append(attribute.name)
            continue
        column = np.full(len(numbers), attribute.omitted, dtype=TEXT).astype(given.dtype)
        column[rows] = given
        source.columns[attribute.name] = column if attribute.numeric else text_of(column.tolist())
        if attribute.levels and not attribute.numeric:
            source.categorical.add(attribute.name)
    if source.matrix_names:
        matrix = sparse.csc_array((values, places.indices, places.indptr), shape=shape)
        source.matrix = matrix[:, np.flatnonzero(stays_sparse)].tocsr()
    return source


def _checked(cells: Array, attribute: _Attribute, lines: Array) -> Array:
    """An attribute's cells as floats or as text."""
    unknown = (cells == "?") | ((cells == "'?'") & ("'?'" not in attribute.levels))
    cells[unknown] = "nan" if attribute.numeric else ""
    known = set(cells[~unknown].tolist())
    if attribute.numeric:
        faulty = {cell for cell in known if not NUMBER.fullmatch(cell)}
        if levels := {*map(float, attribute.levels)}:
            faulty |= {cell for cell in known - faulty if float(cell) not in levels}
        else:
            faulty -= {"NaN", "nan"}
    else:
        names = set(attribute.levels)
        faulty = {cell for cell in known if names and tidy(cell) not in names}
    for row in (i for i, cell in enumerate(cells.tolist() if faulty else ()) if cell in faulty):
        expected = f"one of {listed(attribute.levels)}" if attribute.levels else "a number"
        raise InputError(
            f"Line {lines[row]} has {cells[row][:40]!r} for {attribute.name!r}, which must be "
            f"{expected}."
        )
    return cells.astype(float) if attribute.numeric else cells


def _labels(
    relation: str, names: list[str], path: Path, options: Options, notices: list[str]
) -> list[str]:
    """The XML file comes first, since Weka's filters move attributes and leave -C as it was."""
    match = _LABEL_COUNT.search(relation.partition("weka.")[0])  # A filter's own -C may follow.
    count = int(match[1]) if match else 0
    counted = (names[:count] if count > 0 else names[count:]) if 0 < abs(count) < len(names) else []
    if xml := Path(options.labels) if options.labels else _xml_beside(path):
        try:
            labels = _labels_in(xml, names)
        except InputError as error:
            if options.labels or not (counted or options.target):
                raise
            notices.append(f"{error} That file is ignored.")
            labels = []
        if labels and match and labels != counted:
            notices.append(f"The labels are those of {xml}, although @relation says -C {count}.")
        counted = labels or counted
    if match and not counted and not options.target:
        raise InputError(f"@relation says -C {count}, but there are {len(names)} attributes.")
    return counted


def _labels_in(xml: Path, names: list[str]) -> list[str]:
    with open_bytes(xml) as stream, library_errors(f"ARFF with the labels in {xml}"):
        nodes = ElementTree.parse(stream).iterfind(".//{*}label")
    index = Names(names)
    found = {name: index.find(name) for name in (node.get("name", "") for node in nodes)}
    if absent := [name for name, match in found.items() if match is None]:
        raise InputError(f"{xml} names labels that are not attributes: {listed(absent)}.")
    chosen = set(found.values())
    return [name for name in names if name in chosen]


def _xml_beside(path: Path) -> Path | None:
    """For enron-train.arff: enron-train.xml, or else enron.xml."""
    stem = re.sub(r"(\.arff)?(\.gz)?$", "", path.name, count=1, flags=re.IGNORECASE)
    ends = [match.start() for match in re.finditer(r"[-_. ]|$", stem)]
    names = (stem[:end] + suffix for end in reversed(ends) if end for suffix in (".xml", ".XML"))
    return next(filter(Path.is_file, map(path.with_name, names)), None)
