"""Checks that a mesh file is whole, where VTK would crash or invent coordinates."""

import re
from dataclasses import dataclass
from functools import lru_cache

DAMAGED = "It is cut short or damaged. Copy or export it again."

_PLY_SIZES = {
    name: size
    for size, names in [
        (1, b"char uchar int8 uint8"),
        (2, b"short ushort int16 uint16"),
        (4, b"int uint int32 uint32 float float32"),
        (8, b"double float64"),
    ]
    for name in names.split()
}


def check_legacy_vtk(content: bytes) -> None:
    """Refuse a .vtk file that holds fewer coordinates than it declares."""
    if not content.lower().startswith(b"# vtk datafile"):
        raise ValueError("It does not start with '# vtk DataFile', as VTK files do.")
    header = re.search(rb"\nPOINTS\s+(\d+)\s+\w+\s", content, re.IGNORECASE)
    if header is None:
        raise ValueError(
            "It has no POINTS: it is an image, not a mesh, or it is cut short."
        )
    n_values = 3 * int(header[1])
    if 2 * n_values > len(content) - header.end() + 1:
        raise ValueError(f"{DAMAGED} (too short for {int(header[1])} points)")
    is_ascii = re.search(rb"\nASCII\s", content[: header.start() + 1], re.IGNORECASE)
    # Every writer ends on a line break, and a cut seldom does.
    is_open = is_ascii and not content[-1:].isspace()
    if is_open and not re.search(rb"\n[A-Z]{5}", content[header.end() :]):
        raise ValueError(f"{DAMAGED} (it stops within the coordinates)")


@dataclass(frozen=True)
class _Element:
    """A block of a PLY file: for each property, the size of its count and values."""

    count: int
    properties: list[tuple[int, int]]


def check_ply(content: bytes) -> None:
    """Refuse a .ply file that holds fewer records than it declares."""
    end = re.search(rb"\nend_header[ \r]*\n", content)
    if not content.startswith(b"ply") or end is None:
        raise ValueError("It has no whole PLY header, from 'ply' to 'end_header'.")
    header, body = content[: end.start()], content[end.end() :]
    elements = _ply_elements(header)
    if b"format ascii" in header:
        is_whole = _has_all_lines(body, elements)
    else:
        is_whole = _has_all_bytes(body, elements, b"binary_big_endian" in header)
    if not is_whole:
        raise ValueError(f"{DAMAGED} (its records are not those that its header lists)")


def _ply_elements(header: bytes) -> list[_Element]:
    elements: list[_Element] = []
    for line in header.splitlines():
        try:
            match line.split():
                case [b"element", _, count]:
                    elements.append(_Element(int(count), []))
                case [b"property", b"list", count, kind, _]:
                    sizes = _PLY_SIZES[count], _PLY_SIZES[kind]
                    elements[-1].properties.append(sizes)
                case [b"property", kind, _]:
                    elements[-1].properties.append((0, _PLY_SIZES[kind]))
        except (LookupError, ValueError):
            raise ValueError(f"Its header line {line!r} is not valid PLY.") from None
    return [element for element in elements if element.count > 0]


def _has_all_lines(body: bytes, elements: list[_Element]) -> bool:
    # A file of vertices alone could stop within its last number.
    if len(elements) == 1 and not body[-1:].isspace():
        return False
    lines = body.strip().split(b"\n")
    for element in elements:
        block, lines = lines[: element.count], lines[element.count :]
        has_lists = tuple(count_size > 0 for count_size, _ in element.properties)
        if len(block) < element.count or not _are_records(b"\n".join(block), has_lists):
            return False
    return True


# The meshes of a cohort share their faces, so those are checked once.
@lru_cache(maxsize=4)
def _are_records(block: bytes, has_lists: tuple[bool, ...]) -> bool:
    if block.lower().translate(None, b"0123456789e+-. \t\r\nnaif"):
        return False
    if not any(has_lists):
        return len(block.split()) == len(has_lists) * (block.count(b"\n") + 1)
    for words in map(bytes.split, block.split(b"\n")):
        position = 0
        for is_list in has_lists:
            if position >= len(words):
                return False
            position += 1 + (int(words[position]) if is_list else 0)
        if position > len(words):
            return False
    return True


def _has_all_bytes(body: bytes, elements: list[_Element], is_big_endian: bool) -> bool:
    position = 0
    for element in elements:
        remaining = element.count
        while remaining and position <= len(body):
            size, counters = _record(body, position, element, is_big_endian)
            # Records are nearly always alike, and then all are passed at once.
            is_first = remaining == element.count
            end = position + remaining * size
            are_alike = is_first and all(
                not body[byte:end:size].strip(body[byte : byte + 1])
                for byte in counters
            )
            position, remaining = (
                (end, 0) if are_alike else (position + size, remaining - 1)
            )
    return position <= len(body)


def _record(
    body: bytes, start: int, element: _Element, is_big_endian: bool
) -> tuple[int, list[int]]:
    """Measure one binary record, and find the bytes that count its lists."""
    position = start
    counters: list[int] = []
    for count_size, value_size in element.properties:
        counter = body[position : position + count_size]
        counters.extend(range(position, position + count_size))
        length = int.from_bytes(counter, "big" if is_big_endian else "little")
        position += count_size + value_size * (length if count_size else 1)
    return position - start, counters
