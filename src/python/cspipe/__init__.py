"""Reads the decoded streams of cs-pipe as numpy record batches; see cspipe(3).

    total = sum(int(batch["count"].sum()) for batch in cspipe.open("run.cs").ranges())
"""

import enum
import os
import warnings
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple, SupportsIndex

import numpy
import numpy.typing

from . import _library

__all__ = ["open", "Stream", "Batch", "Error", "IncompleteWarning", "BranchKind", "MarkKind",
           "Thread", "Place", "Image", "Symbol", "Line"]

Batch = numpy.typing.NDArray[numpy.void]


class Error(Exception):
    """The stream is damaged, cut or not decoded, or a stage that made it failed."""


class IncompleteWarning(UserWarning):
    """Most of the trace could not be decoded."""


class BranchKind(enum.IntEnum):
    JUMP = 1
    CONDITIONAL = 2
    CALL = 3
    SYSCALL = 4
    FAULT = 5
    INTERRUPT = 6
    RETURN = 7
    SYSCALL_RETURN = 8
    EXCEPTION_RETURN = 9


class MarkKind(enum.IntEnum):
    GAP = 1
    PAUSE = 2
    EXCEPTION = 3
    CYCLES = 4
    EVENT = 5


class Thread(NamedTuple):
    pid: int
    tid: int
    comm: str


class Image(NamedTuple):
    name: str
    file: str
    build_id: str


class Symbol(NamedTuple):
    name: str
    linkage_name: str
    offset: int
    size: int


class Line(NamedTuple):
    file: str
    function: str
    number: int


class Place(NamedTuple):
    """`lines` holds the place's own line, and then each line that it was inlined into."""
    offset: int
    size: int
    image: Image | None
    symbol: Symbol | None
    lines: tuple[Line, ...]


class Stream:
    """What open() returns. Each iterator reads from the start, so a pipe has only one."""

    def __init__(self, path: str | bytes | os.PathLike[Any] = "-") -> None:
        name = os.fsencode(path)
        if b"\0" in name:
            raise ValueError("embedded null byte")
        self._pointer: int = _library.c.cspipe_open(name)
        if not self._pointer:
            raise MemoryError
        self._close = weakref.finalize(self, _library.c.cspipe_close, self._pointer)
        self._reading: object = None
        self._check()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()

    def ranges(self) -> Iterator[Batch]:
        """Instructions that ran in a row: address, count, place, time, thread, cpu and more."""
        return self._batches(_library.RANGES)

    def branches(self) -> Iterator[Batch]:
        """Taken branches and exceptions: both ends, time, thread, cpu and a BranchKind."""
        return self._batches(_library.BRANCHES)

    def calls(self) -> Iterator[Batch]:
        """Calls, as they end: time, duration, instructions, place, caller, thread and more."""
        return self._batches(_library.CALLS)

    def marks(self) -> Iterator[Batch]:
        """Gaps, pauses, exceptions, cycle counts and events, each with a MarkKind."""
        return self._batches(_library.MARKS)

    def thread(self, thread: SupportsIndex) -> Thread:
        return Thread(*self._look_up("thread", thread) or (-1, -1, ""))

    def place(self, place: SupportsIndex) -> Place:
        offset, image_id, symbol_id, line_id, size = self._look_up("place", place) or [0] * 5
        image, symbol = self._look_up("image", image_id), self._look_up("symbol", symbol_id)
        lines = []
        while line := self._look_up("line", line_id):
            file, function, number, line_id = line
            lines.append(Line(file, function, number))
        return Place(offset, size, Image(*image) if image else None,
                     Symbol(*symbol) if symbol else None, tuple(lines))

    def function(self, place: SupportsIndex) -> str:
        """The name of the place's symbol, or "[unknown]"."""
        symbol = self.place(place).symbol
        return symbol.name if symbol else "[unknown]"

    @property
    def _handle(self) -> int:
        if not self._close.alive:
            raise ValueError("the stream is closed")
        return self._pointer

    def _check(self) -> None:
        status = _library.c.cspipe_status(self._handle)
        if not status:
            return
        message = _library.c.cspipe_message(self._handle).decode()
        if status != _library.INCOMPLETE:
            raise Error(message)
        warnings.warn(message, IncompleteWarning, stacklevel=3)

    def _batches(self, kind: _library.Kind) -> Iterator[Batch]:
        self._reading = reading = object()
        _library.c.cspipe_start(self._handle, 1 << kind.number)
        while arrays := _library.c.cspipe_next(self._handle):
            array = arrays[kind.number]
            memory = _library.copy(array.items, array.count * kind.dtype.itemsize)
            yield numpy.frombuffer(memory, kind.dtype)
            if self._reading is not reading:
                raise RuntimeError("another iterator has begun to read this stream")
        self._check()

    def _look_up(self, what: str, key: SupportsIndex) -> list[Any]:
        """The struct's fields; none for the ID 0."""
        number = key.__index__()
        found = getattr(_library.c, f"cspipe_{what}_of")(self._handle, number)
        if number and not (found and 0 < number < 1 << 32):
            raise KeyError(f"no {what} has the ID {number}")
        values = [getattr(found[0], name) for name, _ in found[0]._fields_] if found else []
        return [each.decode(errors="replace") if isinstance(each, bytes) else each
                for each in values]


def open(path: str | bytes | os.PathLike[Any] = "-") -> Stream:
    """Opens a decoded stream, plain or compressed. "-" is the standard input."""
    return Stream(path)
