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
from polytask._text import NUMBER, Names, tidy
from polytask.io.readers._bytes import library_errors, open_bytes
from polytask.io.readers._cells import take, text_of
from polytask.io.readers._limits import check_shape
from polytask.io.readers._source import Options, SourceFile, require_distinct

Lines = Iterator[tuple[int, str]]

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BEFORE_COMMENT = re.compile(rf"""(?:{_QUOTED}|[^'"%]++)*+""")
_FIELD = re.compile(rf"\s*+(?:{_QUOTED})\s*+|[^,]++")
_WORD = re.compile(rf"""{_QUOTED}|[^\s,]++""")  # Weka also takes tabs and spaces for commas.
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]++)\s*+(.+)", re.IGNORECASE)
_LABEL_COUNT = re.compile(r"[\s:]-[Cc]\s+(-?[0-9]{1,9})\b")


@dataclass(frozen=True)
class _Attribute:
    """Text is held as its position among the levels, so that a sparse row's 0 is the first."""

    name: str
    levels: dict[str, int]  # Empty for a number.
    is_open: bool = False  # A string or a date, whose levels are those met so far.

    @property
    def has_numeric_levels(self) -> bool:
        """Two, such as {0,1}, are a number; more are categories."""
        return 0 < len(self.levels) <= 2 and all(map(NUMBER.fullmatch, self.levels))

    def value(self, cell: str, line: int) -> float:
        if not self.levels and NUMBER.fullmatch(cell):  # The usual case, and the quickest.
            return float(cell)
        if (text := cell if cell in self.levels else _unquoted(cell, line)) in self.levels:
            return self.levels[text]
        if text in ("?", "'?'") or (not self.levels and text in ("NaN", "nan")):
            return np.nan
        if self.is_open:
            return self.levels.setdefault(text, len(self.levels))
        if NUMBER.fullmatch(text) and not self.levels:
            return float(text)
        if NUMBER.fullmatch(text) and self.has_numeric_levels:
            for level in (level for level in self.levels if float(level) == float(text)):
                return self.levels[level]
        expected = f"one of {listed(self.levels)}" if self.levels else "a number"
        raise InputError(
            f"Line {line} has {text[:40]!r} for {self.name!r}, which must be {expected}."
        )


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


def _unquoted(text: str, line: int) -> str:
    text = text.strip()
    if text in ("'?'", '"?"'):  # It keeps its quotes, since a bare one is a missing value.
        return "'?'"
    if text.startswith(("'", '"')):
        if not re.fullmatch(_QUOTED, text):
            raise InputError(f"Line {line} has a quote that is not closed.")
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
            attributes.append(_attribute(_unquoted(match[1], number), match[2], number))
            check_shape(0, len(attributes), dense=False)
        else:
            raise InputError(f"Line {number} should be like '@attribute name numeric'.")
    raise InputError("The ARFF header has no @data line after it.")


def _attribute(name: str, kind: str, line: int) -> _Attribute:
    if kind.startswith("{") and kind.endswith("}"):
        levels = dict.fromkeys(_unquoted(level, line) for level in _FIELD.findall(kind[1:-1]))
        return _Attribute(name, {level: position for position, level in enumerate(levels or [""])})
    word = kind.split()[0].lower()
    if word not in ("numeric", "real", "integer", "string", "date"):
        raise InputError(f"Line {line} gives {name!r} the type {kind[:40]!r}, which is not read.")
    is_text = word in ("string", "date")
    return _Attribute(name, {"": 0} if is_text else {}, is_open=is_text)


def _data(lines: Lines, attributes: list[_Attribute]) -> SourceFile:
    numbers, ends, columns, values = array("q"), array("q", [0]), array("i"), array("d")
    width, any_sparse = len(attributes), False
    for number, line in lines:
        is_sparse = line.startswith("{") and line.endswith("}")
        row = _sparse_row(line[1:-1], width, number) if is_sparse else _row(line, width, number)
        any_sparse |= is_sparse
        numbers.append(number)
        check_shape(len(numbers), width, dense=not any_sparse)
        columns.extend(row)
        values.extend([attributes[j].value(cell, number) for j, cell in row.items()])
        ends.append(len(values))
    source = SourceFile(columns={}, lines=np.asarray(numbers), unit="line")
    source.matrix = sparse.csr_array((values, columns, ends), shape=(len(numbers), width))
    source.matrix_names = [attribute.name for attribute in attributes]
    # The levels {0,1} are their own positions.
    coded = {a.name: a for a in attributes if [*a.levels] not in ([], ["0"], ["0", "1"])}
    source.make_dense(coded if any_sparse else {*source.names})
    for name, attribute in coded.items():
        positions = np.nan_to_num(np.asarray(source.columns[name]), nan=-1).astype(int)
        if attribute.has_numeric_levels:
            source.columns[name] = np.array([*map(float, attribute.levels), np.nan])[positions]
        else:
            source.columns[name] = take(text_of(attribute.levels), positions)
            source.categorical.update([] if attribute.is_open else [name])
    return source


def _row(text: str, width: int, line: int) -> dict[int, str]:
    cells = _FIELD.findall(text)
    if len(cells) != width and len(cells := _WORD.findall(text)) != width:
        raise InputError(f"Line {line} has {len(cells)} values, but there are {width} attributes.")
    return dict(enumerate(cells))


def _sparse_row(text: str, width: int, line: int) -> dict[int, str]:
    words = _WORD.findall(text)
    try:
        row = dict(zip(map(int, words[::2]), words[1::2], strict=True))
    except ValueError:
        raise InputError(f"Line {line} is not like '{{3 0.5, 7 1}}' (position, value).") from None
    if row and not (min(row) >= 0 and max(row) < width):
        raise InputError(f"Line {line} has a position outside 0 to {width - 1}.")
    if 2 * len(row) < len(words):
        raise InputError(f"Line {line} gives one position twice.")
    return row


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
