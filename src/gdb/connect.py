"""Runs inside gdb, for cs-gdb: connects to cs-gdbserver, and unwinds stacks by asking it.

gdb tells frames apart by an address on the stack, and trace has none. So a frame's depth stands
for one, in its identity only: the stack pointer stays unavailable.
"""

import atexit
import functools
import os
import struct
import sys
from collections.abc import Iterator
from typing import Any

import gdb
import gdb.unwinder
from gdb.FrameDecorator import FrameDecorator

SETTINGS = [
    "osabi none",  # gdb's support for Linux needs registers and data
    "sysroot",  # the paths are this machine's
    "remotetimeout unlimited",  # the server reads the whole stream first
    "remoteaddresssize 64",  # for FRAMES_ADDRESS
]
FRAMES_ADDRESS = 0x0070000000000000
FRAME = struct.Struct("<QIi")  # return address, caller, depth
STACK_TOP, STACK_END = 0xd0000000, 0xdfff0000


def ask(request: str) -> str:
    connection: Any = gdb.selected_inferior().connection
    return bytes(connection.send_packet(request) or b"").decode()


class FrameId:
    def __init__(self, sp: gdb.Value, pc: gdb.Value) -> None:
        self.sp, self.pc = sp, pc


class TraceUnwinder(gdb.unwinder.Unwinder):  # type: ignore[misc]
    def __call__(self, pending: Any) -> Any:
        frame, pc = pending.read_register("trace_frame"), pending.read_register("pc")
        address, caller, depth = FRAME.unpack(bytes(gdb.selected_inferior().read_memory(
            FRAMES_ADDRESS + FRAME.size * int(frame), FRAME.size)))

        def pointer(value: int) -> gdb.Value:
            return gdb.Value(value).cast(pc.type)

        sp = STACK_TOP - 16 * depth if int(frame) else STACK_END
        info = pending.create_unwind_info(FrameId(pointer(sp), pointer(address)))
        info.add_saved_register("pc", pointer(address))
        info.add_saved_register("trace_frame", gdb.Value(caller).cast(frame.type))
        return info


class NamedFrame(FrameDecorator):  # type: ignore[misc]
    def function(self) -> Any:
        return self.inferior_frame().name() or "??"


class HideEnd:
    """An unwinder can end a stack only with a frame whose PC is 0. This leaves it out."""
    name, priority, enabled = "cs-pipe", 1000, True

    def filter(self, frames: Iterator[Any]) -> Iterator[Any]:
        return (NamedFrame(each) for each in frames
                if int(each.inferior_frame().read_register("trace_frame")))


@functools.cache
def debug_files() -> dict[str, str]:
    files: dict[str, str] = {}
    index = 0
    while reply := ask(f"qcs.debug-file:{index:x}"):
        path, debug_path = os.fsdecode(bytes.fromhex(reply)).split("\n")
        files[path] = debug_path
        index += 1
    return files


def add_debug_files(_: object = None) -> None:
    """gdb does not look for separate debug files everywhere that cs-decode does."""
    objfiles = gdb.objfiles()
    for objfile in objfiles:
        path = debug_files().get(objfile.username)
        if path and not any(other.owner == objfile for other in objfiles):
            objfile.add_separate_debug_file(path)


def follow_isa(_: object = None) -> None:
    """Without symbols, gdb would take the instruction set from a register that is unavailable."""
    gdb.execute("set arm fallback-mode " + ask("qcs.isa"))


def leave(status: int) -> None:
    sys.stdout.flush()
    os._exit(status)


def connect() -> None:
    pid = '--pid "$CS_GDB_PID"' if os.environ["CS_GDB_PID"] else ""
    for setting in SETTINGS:
        gdb.execute("set " + setting)
    gdb.unwinder.register_unwinder(None, TraceUnwinder("cs-pipe"), replace=True)
    gdb.frame_filters[HideEnd.name] = HideEnd()
    gdb.execute(f'target remote | exec "$CS_GDB_SERVER" {pid} -- "$CS_GDB_STREAM"')
    gdb.execute("set scheduler-locking step")  # so that gdb names the thread that steps back
    add_debug_files()
    gdb.events.stop.connect(add_debug_files)
    if gdb.selected_inferior().architecture().name().startswith("arm"):
        follow_isa()
        gdb.events.stop.connect(follow_isa)
    if status := int(ask("qcs.status")):
        atexit.register(leave, status)


try:
    connect()
except gdb.error as error:
    if not str(error).startswith("Remote co"):  # a server that hangs up has said why
        gdb.write(f"cs-gdb: {error}\n", gdb.STDERR)
    gdb.execute("quit 1")
