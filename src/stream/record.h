/*
 * The frames that hold one record each. One table (record_layouts.c) lists their fields, and
 * reading, writing and printing all follow it. Strings and bytes point into the frame, and a NULL
 * string is written as an empty one.
 */
#pragma once

#include "stream/frame.h"

#define MAX_SOURCES 8192
#define MAX_BUILD_ID 64
#define MAX_NAME (64 * KIB)

/* An unknown or absent CPU, queue, PID or TID. */
#define NONE (-1)

struct end_record {
	uint32_t status;
};

enum origin {
	ORIGIN_PERF,
	ORIGIN_SIMPLEPERF,
	ORIGIN_SNAPSHOT,
	ORIGIN_RAW
};

/*
 * A record's time is in nanoseconds of perf's clock. A recording that is not `timed` has only an
 * order, and its times count rounds and records: round * TICKS_PER_ROUND + record.
 */
#define TICKS_PER_ROUND (UINT64_C(1) << 32)

/* Comes before every frame but an END. */
struct recording_record {
	uint8_t origin;
	uint8_t timed;
	uint8_t per_thread;
	uint8_t user_only; /* the kernel was excluded */
	const char *hostname, *release, *arch;
	const char *kcore_dir; /* the absolute path of what `perf record --kcore` saved */
	int32_t clock_id;      /* of its times, as for clock_gettime(); NONE for perf's own clock */
	uint32_t cpus;	       /* that the machine has; 0 when not known */
	uint64_t end_time;     /* it had ended by then, in nanoseconds since the Epoch; or 0 */
};

/* perf's TIME_CONV: from the architectural counter to perf's clock. */
struct clock_record {
	uint64_t shift, multiplier, zero;
	uint64_t cycles, mask; /* for a counter that wraps; otherwise the mask is 0 */
};

enum protocol {
	PROTOCOL_UNKNOWN, /* a trace ID with no metadata */
	PROTOCOL_ETM3,
	PROTOCOL_PTM,
	PROTOCOL_ETM4,
	PROTOCOL_ETE,
	PROTOCOL_STM,
	PROTOCOL_ITM,
};

enum core_profile {
	PROFILE_A,
	PROFILE_R,
	PROFILE_M
};

/* CORE_AA64 is Armv8.3 and everything after it. */
enum core_arch {
	CORE_V7,
	CORE_V8,
	CORE_V8_3,
	CORE_AA64
};

/* A trace unit. A later record with the same ID updates its trace ID, sink and queue. */
struct source_record {
	uint16_t id;
	uint8_t protocol, trace_id;
	int32_t cpu;
	int32_t queue; /* the AUX queue of its CPU */
	uint32_t sink; /* 0 when not known */
	uint8_t profile, arch;
	uint8_t virtual_time; /* its timestamps are the counter behind perf's clock */
	uint32_t config;      /* TRCCONFIGR or ETMCR */
	uint32_t idr0, idr1, idr2, idr8, devarch; /* ETMv4 and ETE */
	uint32_t etmidr, etmccer;		  /* ETMv3 and PTM */
};

/* No later chunk or sideband record has this time or an earlier one. Consumed by cs-order. */
struct round_record {
	uint64_t time;
};

enum map_kind {
	MAP_USER,
	MAP_KERNEL, /* the kernel or a module; for the kernel, `offset` is the address of the symbol
		       that its path names: [kernel.kallsyms]_stext */
	MAP_GUEST,  /* the same, of a guest */
	MAP_DUMP,   /* bytes of a file at an absolute path, seen by every process */
};

/* Where code runs. A set of these says which levels a dump serves. */
enum {
	SPACE_EL1_SECURE = 1 << 0, /* and EL0 */
	SPACE_EL1 = 1 << 1,	   /* and EL0 */
	SPACE_EL2_SECURE = 1 << 2,
	SPACE_EL2 = 1 << 3,
	SPACE_EL3 = 1 << 4, /* and root */
	SPACE_EL1_REALM = 1 << 5,
	SPACE_EL2_REALM = 1 << 6,
	SPACE_ANY = 0x7f,
};

/* Sideband: this record and the next five, which all begin with their time. Only code is mapped. */
struct map_record {
	uint64_t time;
	int32_t pid, tid;
	uint64_t start, size, offset;
	uint8_t kind;
	uint8_t spaces; /* dumps only */
	int32_t cpu;	/* dumps only: the core that prefers this one to another at its address */
	const char *path;
	struct bytes build_id;
	uint64_t device, inode,
		generation; /* of the file, with `device` as st_dev; 0 if not known */
	struct bytes code;  /* of a BPF program, which is in no file; or empty */
};

struct comm_record {
	uint64_t time;
	int32_t pid, tid;
	uint8_t exec;
	const char *name;
};

struct fork_record {
	uint64_t time;
	int32_t pid, tid, parent_pid, parent_tid;
};

struct exit_record {
	uint64_t time;
	int32_t pid, tid;
};

enum switch_kind {
	SWITCH_IN,	   /* the thread runs on the CPU from now on */
	SWITCH_OUT,	   /* it leaves */
	SWITCH_TRACE_START /* perf's ITRACE_START: tracing begins, in that thread */
};

/* The CPU may be NONE. */
struct switch_record {
	uint64_t time;
	int32_t pid, tid, cpu;
	uint8_t kind;
};

/* The kernel patched its own code. */
struct poke_record {
	uint64_t time, address;
	struct bytes code;
};

/* The build ID of the file at a path, for maps that carry none. */
struct build_id_record {
	uint8_t kind; /* enum map_kind */
	const char *path;
	struct bytes build_id;
};

/* What belongs to no one place in a source's trace, and so is not a gap. */
enum loss_kind {
	LOSS_RECORDS,	  /* records that perf dropped */
	LOSS_RESERVED_ID, /* bytes under a reserved trace ID; the padding of ID 0 is not counted */
	LOSS_NO_ID,	  /* bytes before a buffer's first trace ID or frame sync */
	LOSS_NO_AUX,	  /* bytes with no AUX record, decoded in their queue's format */
	LOSS_NO_FORMAT,	  /* bytes with no AUX record, dropped because that format was not known */
	LOSS_LATE,	  /* pieces that came after cs-order's window had passed */
	LOSS_REPEATED,	  /* bytes that a sink delivered twice, dropped */
	LOSS_KIND_COUNT
};

struct loss_record {
	uint8_t kind;
	uint64_t count;
};

/* What the times of pieces and flow mean. */
enum timebase {
	TIMEBASE_NONE,	/* all are 0 */
	TIMEBASE_AUX,	/* perf's clock, but only the time of each chunk's AUX record */
	TIMEBASE_TRACE, /* the trace units' own count */
	TIMEBASE_PERF,	/* timestamps, converted to perf's clock */
};

struct timebase_record {
	uint8_t timebase;
	uint8_t dates_sideband; /* pieces and records share a clock, so a piece's span bounds it */
	uint8_t fitted;		/* the conversion to perf's clock is by FIT records */
};

/* From `time` on, a timestamp `ticks` is at time + ((ticks - count) * period >> 32). */
struct fit_record {
	uint64_t time, count, period;
	uint64_t error; /* nanoseconds that this may be off */
};

enum file_role {
	FILE_CODE,  /* what a map's path named */
	FILE_DEBUG, /* its separate debug file */
	FILE_KCORE, /* kernel text, as an ELF core */
	FILE_KALLSYMS,
	FILE_JITDUMP,
	FILE_PERF_MAP,
};

/* A file that cs-pack embedded. Its bytes follow in FILE_DATA frames. IDs count from 1. */
struct file_record {
	uint32_t id;
	uint8_t role;
	uint64_t size;
	const char *path; /* as recorded: a key, never a place to write */
	struct bytes build_id;
	uint8_t restricted; /* not everyone could read it */
	uint64_t inode,
		generation; /* of the map that it is for, if that had no build ID; 0 for any */
};

static inline bool file_is_private(const struct file_record *file)
{
	return file->restricted || file->role == FILE_KCORE || file->role == FILE_KALLSYMS;
}

struct file_data_record {
	uint32_t id;
	struct bytes compressed; /* one zstd frame: the file's next bytes */
};

/* An image's kind says what an offset in it is. */
enum image_kind {
	IMAGE_ELF,	 /* an offset in the file */
	IMAGE_DUMP,	 /* an offset in the file, which has no structure */
	IMAGE_KERNEL,	 /* the address in vmlinux: the running address less the slide */
	IMAGE_MODULE,	 /* the distance from the module's load address, which is the slide */
	IMAGE_ANONYMOUS, /* no file, and no known code */
	IMAGE_JIT,	 /* an offset in the jitdump */
	IMAGE_GENERATED, /* the distance from the start of a BPF program */
};

enum image_status {
	IMAGE_VERIFIED,	  /* the file has the recorded build ID */
	IMAGE_UNVERIFIED, /* a file was found, with no build ID to compare */
	IMAGE_MISSING,
	IMAGE_MISMATCHED,
	IMAGE_FOREIGN, /* built for another architecture */
	IMAGE_UNREADABLE,
	IMAGE_TRUNCATED,
	IMAGE_REPLACED,	 /* the file at its path is not the one that was mapped */
	IMAGE_FORBIDDEN, /* the user may not read it */
};

/* Code as cs-decode found it. IDs of images, regions, tasks, symbols and lines count from 1. */
struct image_record {
	uint32_t id;
	uint8_t kind, status;
	uint64_t slide;
	const char *path;      /* as recorded */
	struct bytes build_id; /* as recorded, or else the file's own */

	/* Absolute paths; "embedded:ID" names a file in the stream, and "" none. */
	const char *file, *debug_file, *kallsyms;

	uint64_t text;	    /* of a kernel: the offset of _text */
	uint8_t from_kcore; /* its code was read from a kcore */
	uint64_t checksum;  /* XXH3 of a `file` that has no build ID; otherwise 0 */
	const char *kcore;  /* that its code was read from, named as `file` is */
};

/* Addresses from `start` to `end` hold an image from `offset` on, in one process or many. */
struct region_record {
	uint32_t id, image;
	uint64_t start, end, offset;
};

/* A thread while it has one name and runs one program. An ID may be defined again later. */
struct task_record {
	uint32_t id;
	int32_t pid, tid;
	uint64_t program; /* changes on exec, and when the TID is reused */
	const char *comm;
};

/* The trace that cs-decode took from a source; written at the end. */
struct totals_record {
	uint16_t source;
	uint64_t bytes;
};

struct symbol_record {
	uint32_t id, image;
	uint64_t offset, size;
	const char *name;	  /* demangled */
	const char *linkage_name; /* "" when it is the same */
	uint8_t unnamed;	  /* found in unwinding tables, and named BINARY+0xOFFSET */
	uint32_t parent;	  /* of a .cold part: its function, with a lower ID; or 0 */
};

struct line_record {
	uint32_t id;
	uint32_t caller; /* the line where this one's function was inlined, with a lower ID; or 0 */
	uint32_t number;
	const char *file, *function;
};

struct record {
	enum frame_type type;
	union {
		uint64_t time; /* of sideband */
		struct end_record end;
		struct recording_record recording;
		struct clock_record clock;
		struct source_record source;
		struct round_record round;
		struct map_record map;
		struct comm_record comm;
		struct fork_record fork;
		struct exit_record exit;
		struct switch_record switch_in;
		struct poke_record poke;
		struct build_id_record build_id;
		struct loss_record loss;
		struct timebase_record timebase;
		struct fit_record fit;
		struct file_record file;
		struct file_data_record file_data;
		struct image_record image;
		struct region_record region;
		struct task_record task;
		struct totals_record totals;
		struct symbol_record symbol;
		struct line_record line;
	};
};

static inline bool frame_is_sideband(unsigned type)
{
	return type >= FRAME_MAP && type <= FRAME_POKE;
}

enum field_kind {
	FIELD_NUMBER,
	FIELD_SIGNED,
	FIELD_HEX,
	FIELD_ENUM,
	FIELD_STRING,
	FIELD_BYTES
};

struct field {
	const char *name; /* NULL ends a layout */
	enum field_kind kind;
	size_t offset, size;	   /* in struct record */
	const char *const *values; /* an enum's names, up to a NULL */
	uint16_t since;		   /* the minor version that brought it */
	int64_t absent; /* its value in an older record; there a string or bytes are empty */
};

struct record_layout {
	const char *name;
	const struct field *fields; /* NULL for a frame that holds arrays, and no record */
};

extern const struct record_layout record_layouts[FRAME_TYPE_END];

/* The names of each enum's values, up to a NULL. */
extern const char *const origin_names[], *const protocol_names[], *const loss_names[];
extern const char *const timebase_names[], *const image_kind_names[], *const image_status_names[];

/*
 * Checks enums and limits, fills in the fields that an older writer left out, and ignores those
 * that a newer one added. Sets only the type, for a frame that is unknown or holds no record.
 */
struct error *record_parse(const struct frame *frame, struct record *record);

/* Names longer than MAX_NAME are cut. The record of a private file makes the output private. */
void record_write(struct output *out, const struct record *record);

#define RECORD_WRITE(out, frame_type, member, ...)                                                 \
	record_write(out, &(struct record){ .type = (frame_type), .member = __VA_ARGS__ })

/* Copies a record's strings and bytes, so that it outlives its frame. Free the result with it. */
void *record_keep(struct record *record);

/* Every CPU has an idle thread of its own, with TID 0; unknown threads are kept apart likewise. */
static inline uint64_t thread_key(int32_t tid, uint16_t source)
{
	return (uint32_t)tid | (tid > 0 ? 0 : (uint64_t)source << 32);
}

/* As perf names it, or "[unknown]". The caller frees it. */
static inline char *image_name(const struct image_record *image)
{
	char *name = xstrdup(*image->path ? image->path : "[unknown]");
	char *bracket = strchr(name, ']');

	/* The kernel's recorded path ends in the symbol that it is placed by. */
	if (image->kind == IMAGE_KERNEL && bracket)
		bracket[1] = '\0';
	return name;
}
