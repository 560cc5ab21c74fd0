"""cs-pipe.h, for ctypes and numpy."""

import ctypes
import os
from ctypes import c_char_p, c_int, c_int32, c_size_t, c_uint, c_uint32, c_uint64, c_void_p
from typing import NamedTuple

import numpy

INCOMPLETE = 3


class Kind(NamedTuple):
    number: int  # of its bit for cspipe_start(), and of its array in a batch
    dtype: "numpy.dtype[numpy.void]"


def _kind(number: int, size: int, **fields: tuple[str, int]) -> Kind:
    return Kind(number, numpy.dtype({"names": list(fields),
                                     "formats": [form for form, _ in fields.values()],
                                     "offsets": [offset for _, offset in fields.values()],
                                     "itemsize": size}))


RANGES = _kind(0, 32, address=("u8", 0), count=("u4", 8), place=("u4", 12), time=("u8", 16),
               thread=("u4", 24), cpu=("i2", 28), level=("u1", 30), taken=("?", 31))
BRANCHES = _kind(1, 40, from_address=("u8", 0), to_address=("u8", 8), from_place=("u4", 16),
                 to_place=("u4", 20), time=("u8", 24), thread=("u4", 32), cpu=("i2", 36),
                 kind=("u2", 38))
CALLS = _kind(2, 48, time=("u8", 0), duration=("u8", 8), instructions=("u8", 16), place=("u4", 24),
              caller=("u4", 28), thread=("u4", 32), depth=("u4", 36), exact=("?", 40))
MARKS = _kind(3, 32, value=("u8", 0), place=("u4", 8), time=("u8", 16), thread=("u4", 24),
              cpu=("i2", 28), kind=("u2", 30))

# The package is installed with a link to its own copy of the library.
c = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libcs-pipe.so.1"))


def _declare(name: str, result: type | None, *arguments: type) -> None:
    function = getattr(c, "cspipe_" + name)
    function.restype, function.argtypes = result, arguments


def _pointer_to(**fields: type) -> type:
    return ctypes.POINTER(type("struct", (ctypes.Structure,), {"_fields_": list(fields.items())}))


_declare("open", c_void_p, c_char_p)
_declare("close", None, c_void_p)
_declare("start", None, c_void_p, c_uint)
_declare("next", _pointer_to(items=c_void_p, count=c_size_t), c_void_p)
_declare("status", c_int, c_void_p)
_declare("message", c_char_p, c_void_p)
_declare("thread_of", _pointer_to(pid=c_int32, tid=c_int32, comm=c_char_p), c_void_p, c_uint32)
_declare("place_of", _pointer_to(offset=c_uint64, image=c_uint32, symbol=c_uint32, line=c_uint32,
                                 size=c_uint32), c_void_p, c_uint32)
_declare("image_of", _pointer_to(name=c_char_p, file=c_char_p, build_id=c_char_p),
         c_void_p, c_uint32)
_declare("symbol_of", _pointer_to(name=c_char_p, linkage_name=c_char_p, offset=c_uint64,
                                  size=c_uint64), c_void_p, c_uint32)
_declare("line_of", _pointer_to(file=c_char_p, function=c_char_p, number=c_uint32,
                                caller=c_uint32), c_void_p, c_uint32)

# The quickest way from a pointer to memory that numpy may keep and change.
copy = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_ssize_t)(
    ("PyByteArray_FromStringAndSize", ctypes.pythonapi))

# Once glibc has seen a block this large freed, it keeps twice as much for reuse. Otherwise it can
# give each batch's memory back to the kernel, and the page faults take longer than all the rest.
bytes(4 << 20)
