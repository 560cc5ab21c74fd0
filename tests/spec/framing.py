"""The checksums of cs-stream(5), from the xxHash library."""

import ctypes

GUARD = bytes.fromhex("ff 7f 01 00 08 00 00 00")

xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
xxh3.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64]
xxh3.restype = ctypes.c_uint64


def checksum(data, seed=b""):
    return xxh3(data, len(data), int.from_bytes(seed, "little")).to_bytes(8, "little")
