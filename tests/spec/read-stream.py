#!/usr/bin/env -S python3 -B
"""A reader of cs-stream(5) that knows only that page, and takes its layouts from the page's tables.

read-stream.py PAGE < STREAM writes a line of JSON for each header, record, run, piece, mark,
executed instruction and count, and fails on anything that the page does not allow.
"""

import json
import re
import struct
import subprocess
import sys
from collections import defaultdict, deque

from framing import GUARD, checksum

MAGIC = bytes.fromhex("89 43 53 50 49 50 45 0a")
INTEGERS = {"u8": "<B", "u16": "<H", "u32": "<I", "u64": "<Q", "i32": "<i"}


def read_page(path):
    """For each frame type: its name, its tables of fields, and its numbered kinds."""
    frames = {}
    with open(path, encoding="ascii") as page:
        for section in re.split(r"^\.S[sh] ", page.read(), flags=re.M):
            if title := re.match(r"(\w+) \((\d+)\)", section):
                tables = [re.findall(r"^\.It (u\d+|i32|string|bytes) Ta (\w+)( Ta \(1\.1\))?",
                                     table, re.M)
                          for table in section.split(".Bl")]
                kinds = {int(number): re.findall(r"\w+", item)
                         for number, item in re.findall(r"^\.It (\d+) (.*)", section, re.M)}
                frames[int(title[2])] = title[1], [table for table in tables if table], kinds
    return frames


def unzstd(data):
    return subprocess.run(["zstd", "-dc"], input=data, stdout=subprocess.PIPE, check=True).stdout


def emit(what, fields):
    print(json.dumps({"is": what, **fields}, default=bytes.hex))


class Bytes:
    def __init__(self, data):
        self.data, self.at = data, 0

    def left(self):
        return len(self.data) - self.at

    def take(self, size):
        assert size <= self.left(), "cut short"
        self.at += size
        return self.data[self.at - size:self.at]

    def padded(self, size):
        data = self.take(size)
        assert not any(self.take(-size % 8)), "padding is zeros"
        return data

    def field(self, kind):
        if kind == "string":
            size = self.data.index(0, self.at) + 1 - self.at
            return self.take(size)[:-1].decode(errors="replace")
        if kind == "bytes":
            return self.take(self.field("u32"))
        return struct.unpack(INTEGERS[kind], self.take(struct.calcsize(INTEGERS[kind])))[0]

    def fields(self, table):
        return {name: self.field(kind) for kind, name, *later in table
                if self.left() or not any(later)}


class Stream:
    def __init__(self, stages, flow_layout):
        self.flow_layout = flow_layout
        self.ordered = stages & 2
        self.defined = {name: [None]
                        for name in ("file", "image", "region", "task", "symbol", "line")}
        self.blocks = [None]
        self.time = 0
        self.paths, self.queues = {}, defaultdict(deque)
        self.contexts, self.next_address, self.chunk_sizes = defaultdict(dict), {}, {}

    def record(self, name, record):
        if name == "file_data":
            record["data"] = unzstd(record.pop("compressed"))
        elif name == "reset":
            self.blocks, self.defined["region"], self.paths = [None], [None], {}
        elif name == "task" and record["id"] < len(self.defined[name]):
            self.defined[name][record["id"]] = record
        elif name in self.defined:
            assert record["id"] == len(self.defined[name]), "IDs count from 1"
            self.defined[name].append(record)
        emit(name, record)

    def read_trace(self, payload, tables, _):
        header = payload.fields(tables[0])
        long_count = header["piece_count"]
        if header["compact"]:
            long_count, _ = payload.field("u32"), payload.field("u32")
        runs = [payload.fields(tables[1]) for _ in range(header["run_count"])]
        pieces = [payload.fields(tables[2]) for _ in range(long_count)]
        if header["compact"]:
            pieces = expand([payload.field("u32") for _ in range(header["piece_count"])], pieces)
        for run in runs:
            chunk = run["source"], run["chunk"]
            assert run["offset"] == (0 if run["flags"] & 1 else self.chunk_sizes[chunk])
            self.chunk_sizes[chunk] = run["offset"] + run["size"]
            emit("run", {**run, "data": (data := payload.take(run["size"]))})
            run["unscheduled"] = Bytes(data)
        for piece in pieces:
            run = runs[piece["run"]]
            assert header["time"] + piece["time"] >= self.time, "lower bounds never decrease"
            self.time = header["time"] + piece["time"]
            emit("piece", {"source": run["source"], "time": self.time, "span": piece["span"],
                           "data": run["unscheduled"].take(piece["size"] & 0x7fff)})
        assert not self.ordered or not any(run["unscheduled"].left() for run in runs)

    def read_blocks(self, payload, tables, _):
        while payload.left():
            block = payload.fields(tables[0])
            block["code"] = payload.padded(block["size"]) if block["flags"] & 4 else None
            block["spans"] = []
            self.blocks.append(block)

    def read_spans(self, payload, tables, _):
        while payload.left():
            span = payload.fields(tables[0])
            self.blocks[span["block"]]["spans"].append(span)

    def read_flow(self, payload, tables, kinds):
        header = payload.fields(tables[0])
        for mark in [payload.fields(tables[1]) for _ in range(header["mark_count"])]:
            self.mark(kinds[mark["kind"]][0], mark)
            for _ in range(mark["steps"]):
                step = payload.field({2: "u16", 4: "u32"}[header["step_size"]])
                self.step(mark["source"], self.blocks[step >> 1], step & 1)

    def read_paths(self, payload, tables, _):
        header = payload.fields(tables[0])
        (_, mark_table), kinds = self.flow_layout
        marks = deque(payload.fields(mark_table) for _ in range(header["mark_count"]))
        steps = deque(payload.field("u32") for _ in range(header["step_count"]))
        codes = [payload.field("u16") for _ in range(header["code_count"])]
        queue = [] if header["source"] == 0xffff else self.queues[header["source"]]
        for at, code in enumerate(codes):
            if code < 0x8000:
                queue.extend(self.paths[header["table"], code])
            elif code == 0x8000:
                queue.append(None)
            elif code < 0xff00:
                queue.append({"kind": "cycles", "source": header["source"], "value": code - 0x8001})
            elif code == 0xff00:
                mark = marks.popleft()
                queue.append({**mark, "kind": kinds[mark["kind"]][0]})
            elif code < 0xff80:
                queue.extend(steps.popleft() for _ in range(code - 0xff00))
            else:
                self.paths[header["table"], codes[at + 1]] = [steps.popleft()
                                                              for _ in range(code - 0xff80)]
        assert not marks and not steps

    def read_schedule(self, payload, tables, _):
        time = payload.fields(tables[0])["time"]
        assert time >= self.time, "time never decreases"
        self.time = time
        while payload.left():
            turn = payload.fields(tables[1])
            self.time += turn["delay"] * (65536 if turn["source"] == 0xffff else 1)
            self.take_piece(turn["source"])
        for source, queue in self.queues.items():
            while queue:
                self.take_piece(source)

    def take_piece(self, source):
        queue = self.queues[source]
        while queue and (item := queue.popleft()) is not None:
            if isinstance(item, dict):
                self.mark(item["kind"], item)
            else:
                self.step(source, self.blocks[item >> 1], item & 1)

    def mark(self, kind, mark):
        source, value = mark["source"], mark["value"]
        if kind == "time":
            assert value >= self.time, "time never decreases"
            self.time = value
        elif kind == "context":
            task = self.defined["task"][value & 0xffffffff]
            self.contexts[source].update(tid=value >> 32, comm=task and task["comm"])
        elif kind == "lead_in":
            self.contexts[source].update(lead_in=bool(mark["detail"]))
        elif kind in ("exception", "pause", "gap", "no_path", "handoff"):
            self.next_address.pop(source, None)
        emit("mark", {**mark, "kind": kind})

    def step(self, source, block, taken):
        expected = self.next_address.pop(source, block["address"])
        assert expected == block["address"], "flow is continuous"
        if not taken:
            self.next_address[source] = block["address"] + block["size"]
        at = 0
        for _ in range(block["count"]):
            emit("instruction", {"time": self.time, **self.contexts[source],
                                 **self.place(block, at)})
            size = 2 if block["isa"] == 2 and block["code"][at + 1] < 0xe8 else 4
            at += size
        assert (at, size) == (block["size"], block["last_size"])

    def place(self, block, at):
        region = self.defined["region"][block["region"]]
        offset = block["address"] + at - region["start"] + region["offset"]
        place = {"address": f"{block['address'] + at:x}", "offset": f"{offset:x}",
                 "path": self.defined["image"][region["image"]]["path"]}
        for span in [span for span in block["spans"] if span["start"] <= at][-1:]:
            if symbol := self.defined["symbol"][span["symbol"]]:
                place["symbol"] = f"{symbol['name']}+{offset - symbol['offset']:#x}"
            if line := self.defined["line"][span["line"]]:
                place["line"] = f"{line['file']}:{line['number']}"
        return place

    def read_counts(self, payload, tables, kinds):
        header = payload.fields(tables[0])
        kind, *words = kinds[header["kind"]]
        image = self.defined["image"][header["image"]]
        while payload.left():
            entry = Bytes(payload.take(header["entry_size"]))
            emit(kind, {"path": image and image["path"],
                        "words": [entry.field("u64") for _ in words]})


def read_stream(data, frames):
    assert data.take(8) == MAGIC
    header = data.fields([("u16", "major"), ("u16", "minor"), ("u32", "stages")])
    if header["minor"]:
        assert checksum(data.data[data.at - 16:data.at]) == data.take(16).removeprefix(GUARD)
    emit("header", header)
    stream, name = Stream(header["stages"], frames[22][1:]), None
    while name != "end":
        frame = data.fields([("u16", "type"), ("u16", "flags"), ("u32", "size")])
        seed, stated = data.data[data.at - 8:data.at], data.take(8 if header["minor"] else 0)
        payload = Bytes(data.padded(frame["size"]))
        assert not stated or stated == checksum(payload.data + bytes(-frame["size"] % 8), seed)
        first, (name, tables, kinds) = not name, frames[frame["type"]]
        assert not frame["flags"] and (name == "end" or first == (name == "recording"))
        if read := getattr(stream, "read_" + name, None):
            read(payload, tables, kinds)
        else:
            stream.record(name, payload.fields(tables[0] if tables else []))
        assert not payload.left(), f"the page leaves out the end of a {name} frame"


def expand(words, long_pieces):
    """The pieces of a compact schedule."""
    pieces, longs, time, unended = [], iter(long_pieces), 0, {}
    for word in words:
        is_long = word == 0xffffffff
        piece = next(longs) if is_long else {
            "run": word & 0x3ff, "size": word >> 10 & 0x7f, "time": time + (word >> 17)}
        time = piece["time"]
        if earlier := unended.pop(piece["run"], None):
            earlier["span"] = time - earlier["time"]
        if not is_long:
            unended[piece["run"]] = piece
        pieces.append(piece)
    return pieces


def main():
    frames, data = read_page(sys.argv[1]), sys.stdin.buffer.read()
    data = Bytes(unzstd(data) if data.startswith(bytes.fromhex("28 b5 2f fd")) else data)
    while data.left():
        read_stream(data, frames)


main()
