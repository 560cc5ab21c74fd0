#!/usr/bin/env -S python3 -B
"""reframe.py MINOR < STREAM: the same frames, with the framing of that minor version.

Version 1.0 has no checksums, so a test can edit or splice a stream in that form.
"""

import struct
import sys

from framing import GUARD, checksum


def main():
    minor, data, out = int(sys.argv[1]), sys.stdin.buffer, sys.stdout.buffer
    while header := data.read(16):
        extra = 8 if header[10] else 0
        data.read(2 * extra)
        header = header[:10] + struct.pack("<H", minor) + header[12:]
        out.write(header + (GUARD + checksum(header) if minor else b""))
        kind = None
        while kind != 1:
            start = data.read(8)
            kind, _, size = struct.unpack("<HHI", start)
            payload = data.read(extra + size + -size % 8)[extra:]
            out.write(start + (checksum(payload, start) if minor else b"") + payload)


main()
