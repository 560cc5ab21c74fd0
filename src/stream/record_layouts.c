/*
 * Each record's fields, in their order in a frame. A new field goes last, with the version that
 * brings it and any default other than 0: NUMBER(map, inode, .since = 1, .absent = 0).
 */
#include "stream/record.h"

const char *const origin_names[] = { "perf", "simpleperf", "snapshot", "raw", NULL };
const char *const protocol_names[] = {
	"unknown", "etm3", "ptm", "etm4", "ete", "stm", "itm", NULL
};
const char *const loss_names[] = { "records",	"reserved-id", "no-id",	   "no-aux",
				   "no-format", "late",	       "repeated", NULL };
const char *const timebase_names[] = { "none", "aux", "trace", "perf", NULL };
const char *const image_kind_names[] = { "elf",	      "dump", "kernel",	   "module",
					 "anonymous", "jit",  "generated", NULL };
const char *const image_status_names[] = { "verified",	"unverified", "missing",   "mismatched",
					   "foreign",	"unreadable", "truncated", "replaced",
					   "forbidden", NULL };
static const char *const profile_names[] = { "A", "R", "M", NULL };
static const char *const arch_names[] = { "v7", "v8", "v8.3", "aa64", NULL };
static const char *const map_kind_names[] = { "user", "kernel", "guest", "dump", NULL };
static const char *const file_role_names[] = { "code",	  "debug",    "kcore", "kallsyms",
					       "jitdump", "perf-map", NULL };
static const char *const switch_kind_names[] = { "in", "out", "trace-start", NULL };

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): a member's name cannot stand in parentheses */
#define FIELD(type, of, member, ...) \
	{ .name = #member, .kind = type, .offset = offsetof(struct record, of.member), \
	  .size = sizeof((struct record){ 0 }.of.member), __VA_ARGS__ }
/* NOLINTEND(bugprone-macro-parentheses) */
#define NUMBER(...) FIELD(FIELD_NUMBER, __VA_ARGS__)
#define SIGNED(...) FIELD(FIELD_SIGNED, __VA_ARGS__)
#define HEX(...) FIELD(FIELD_HEX, __VA_ARGS__)
#define ENUM(of, member, ...) FIELD(FIELD_ENUM, of, member, .values = __VA_ARGS__)
#define STRING(...) FIELD(FIELD_STRING, __VA_ARGS__)
#define BYTES(...) FIELD(FIELD_BYTES, __VA_ARGS__)
#define FIELDS(...) (const struct field[]){ __VA_ARGS__, { 0 } }

const struct record_layout record_layouts[FRAME_TYPE_END] = {
	[FRAME_END] = { "end", FIELDS(
		NUMBER(end, status)) },
	[FRAME_RECORDING] = { "recording", FIELDS(
		ENUM(recording, origin, origin_names), NUMBER(recording, timed),
		NUMBER(recording, per_thread), NUMBER(recording, user_only),
		STRING(recording, hostname), STRING(recording, release), STRING(recording, arch),
		STRING(recording, kcore_dir),
		SIGNED(recording, clock_id, .since = 1, .absent = NONE),
		NUMBER(recording, cpus, .since = 1), NUMBER(recording, end_time, .since = 1)) },
	[FRAME_CLOCK] = { "clock", FIELDS(
		NUMBER(clock, shift), NUMBER(clock, multiplier), NUMBER(clock, zero),
		NUMBER(clock, cycles), HEX(clock, mask)) },
	[FRAME_SOURCE] = { "source", FIELDS(
		NUMBER(source, id), ENUM(source, protocol, protocol_names), HEX(source, trace_id),
		SIGNED(source, cpu), SIGNED(source, queue), HEX(source, sink),
		ENUM(source, profile, profile_names), ENUM(source, arch, arch_names),
		NUMBER(source, virtual_time), HEX(source, config), HEX(source, idr0),
		HEX(source, idr1), HEX(source, idr2), HEX(source, idr8), HEX(source, devarch),
		HEX(source, etmidr), HEX(source, etmccer)) },
	[FRAME_ROUND] = { "round", FIELDS(
		NUMBER(round, time)) },
	[FRAME_TRACE] = { "trace", NULL },
	[FRAME_MAP] = { "map", FIELDS(
		NUMBER(map, time), SIGNED(map, pid), SIGNED(map, tid), HEX(map, start),
		HEX(map, size), HEX(map, offset), ENUM(map, kind, map_kind_names), HEX(map, spaces),
		SIGNED(map, cpu), STRING(map, path), BYTES(map, build_id),
		HEX(map, device, .since = 1), NUMBER(map, inode, .since = 1),
		NUMBER(map, generation, .since = 1), BYTES(map, code, .since = 1)) },
	[FRAME_COMM] = { "comm", FIELDS(
		NUMBER(comm, time), SIGNED(comm, pid), SIGNED(comm, tid), NUMBER(comm, exec),
		STRING(comm, name)) },
	[FRAME_FORK] = { "fork", FIELDS(
		NUMBER(fork, time), SIGNED(fork, pid), SIGNED(fork, tid), SIGNED(fork, parent_pid),
		SIGNED(fork, parent_tid)) },
	[FRAME_EXIT] = { "exit", FIELDS(
		NUMBER(exit, time), SIGNED(exit, pid), SIGNED(exit, tid)) },
	[FRAME_SWITCH] = { "switch", FIELDS(
		NUMBER(switch_in, time), SIGNED(switch_in, pid), SIGNED(switch_in, tid),
		SIGNED(switch_in, cpu), ENUM(switch_in, kind, switch_kind_names, .since = 1)) },
	[FRAME_POKE] = { "poke", FIELDS(
		NUMBER(poke, time), HEX(poke, address), BYTES(poke, code)) },
	[FRAME_BUILD_ID] = { "build_id", FIELDS(
		ENUM(build_id, kind, map_kind_names), STRING(build_id, path),
		BYTES(build_id, build_id)) },
	[FRAME_LOSS] = { "loss", FIELDS(
		ENUM(loss, kind, loss_names), NUMBER(loss, count)) },
	[FRAME_TIMEBASE] = { "timebase", FIELDS(
		ENUM(timebase, timebase, timebase_names), NUMBER(timebase, dates_sideband),
		NUMBER(timebase, fitted, .since = 1)) },
	[FRAME_FILE] = { "file", FIELDS(
		NUMBER(file, id), ENUM(file, role, file_role_names), NUMBER(file, size),
		STRING(file, path), BYTES(file, build_id),
		NUMBER(file, restricted, .since = 1),
		NUMBER(file, inode, .since = 1), NUMBER(file, generation, .since = 1)) },
	[FRAME_FILE_DATA] = { "file_data", FIELDS(
		NUMBER(file_data, id), BYTES(file_data, compressed)) },
	[FRAME_IMAGE] = { "image", FIELDS(
		NUMBER(image, id), ENUM(image, kind, image_kind_names),
		ENUM(image, status, image_status_names), HEX(image, slide), STRING(image, path),
		BYTES(image, build_id), STRING(image, file), STRING(image, debug_file),
		STRING(image, kallsyms), HEX(image, text, .since = 1),
		NUMBER(image, from_kcore, .since = 1), HEX(image, checksum, .since = 1),
		STRING(image, kcore, .since = 1)) },
	[FRAME_REGION] = { "region", FIELDS(
		NUMBER(region, id), NUMBER(region, image), HEX(region, start), HEX(region, end),
		HEX(region, offset)) },
	[FRAME_TASK] = { "task", FIELDS(
		NUMBER(task, id), SIGNED(task, pid), SIGNED(task, tid), NUMBER(task, program),
		STRING(task, comm)) },
	[FRAME_BLOCKS] = { "blocks", NULL },
	[FRAME_FLOW] = { "flow", NULL },
	[FRAME_RESET] = { "reset", NULL },
	[FRAME_TOTALS] = { "totals", FIELDS(
		NUMBER(totals, source), NUMBER(totals, bytes)) },
	[FRAME_SYMBOL] = { "symbol", FIELDS(
		NUMBER(symbol, id), NUMBER(symbol, image), HEX(symbol, offset), HEX(symbol, size),
		STRING(symbol, name), STRING(symbol, linkage_name),
		NUMBER(symbol, unnamed, .since = 1), NUMBER(symbol, parent, .since = 1)) },
	[FRAME_LINE] = { "line", FIELDS(
		NUMBER(line, id), NUMBER(line, caller), NUMBER(line, number), STRING(line, file),
		STRING(line, function)) },
	[FRAME_SPANS] = { "spans", NULL },
	[FRAME_COUNTS] = { "counts", NULL },
	[FRAME_FIT] = { "fit", FIELDS(
		NUMBER(fit, time), NUMBER(fit, count), NUMBER(fit, period), NUMBER(fit, error)) },
	[FRAME_PATHS] = { "paths", NULL },
	[FRAME_SCHEDULE] = { "schedule", NULL },
};
/* clang-format on */
