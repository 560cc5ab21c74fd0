/*
 * libcs-pipe reads the decoded streams of cs-pipe; see cs-pipe(3).
 *
 * It prints nothing, never exits and keeps no global state. Threads may read different streams at
 * once, but must not share one. The records in a batch keep their size under this soname; every
 * other struct belongs to the library and may grow at its end, and every enum may gain values.
 */
#ifndef CS_PIPE_H
#define CS_PIPE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct cspipe;

/* The exit statuses of the programs. */
enum cspipe_status {
	CSPIPE_DONE = 0,
	CSPIPE_FAILED = 1,
	CSPIPE_INCOMPLETE = 3,
	CSPIPE_INTERRUPTED = 130
};

/* What to read: a set of these. */
enum {
	CSPIPE_RANGES = 1 << 0,
	CSPIPE_BRANCHES = 1 << 1,
	CSPIPE_CALLS = 1 << 2,
	CSPIPE_MARKS = 1 << 3
};

/*
 * In all records, a place or a thread is an ID for the lookups below, and 0 is an unknown one. An
 * unknown CPU is -1. Times are those that cs-print(1) shows, in nanoseconds.
 */

/* Instructions that ran in a row. Where trace gives only their count, address and place are 0. */
struct cspipe_range {
	uint64_t address;
	uint32_t count, place;
	uint64_t time;
	uint32_t thread;
	int16_t cpu;
	uint8_t level; /* the exception level */
	uint8_t taken; /* the last instruction branched */
};

enum cspipe_branch_kind {
	CSPIPE_JUMP = 1,
	CSPIPE_CONDITIONAL,
	CSPIPE_CALL,
	CSPIPE_SYSCALL,
	CSPIPE_FAULT,
	CSPIPE_INTERRUPT,
	CSPIPE_RETURN,
	CSPIPE_SYSCALL_RETURN,
	CSPIPE_EXCEPTION_RETURN
};

/* A taken branch or an exception. An end that lies outside the trace has address and place 0. */
struct cspipe_branch {
	uint64_t from_address, to_address;
	uint32_t from_place, to_place;
	uint64_t time;
	uint32_t thread;
	int16_t cpu;
	uint16_t kind;
};

/* A function's stay on a stack, given when it ends. */
struct cspipe_call {
	uint64_t time, duration;
	uint64_t instructions;	/* its own and its callees' */
	uint32_t place, caller; /* where flow entered it, and the calling instruction */
	uint32_t thread;
	uint32_t depth; /* from 1 */
	uint32_t exact; /* both ends were seen, and no gap lies between */
	uint32_t reserved;
};

enum cspipe_mark_kind {
	CSPIPE_GAP = 1,	  /* flow was lost at `place`. Value: the reason, as cs-stream(5) has it */
	CSPIPE_PAUSE,	  /* tracing stopped by design */
	CSPIPE_EXCEPTION, /* it returns to `place`. Value: its number */
	CSPIPE_CYCLES,	  /* value: the cycles since the CPU's last such mark */
	CSPIPE_EVENT	  /* value: the trace unit's event bits */
};

struct cspipe_mark {
	uint64_t value;
	uint32_t place;
	uint32_t ranges_before; /* how many of its batch's ranges precede it */
	uint64_t time;
	uint32_t thread;
	int16_t cpu;
	uint16_t kind;
};

/* The next stretch of flow. Each array is in the order of time, and may be empty. */
struct cspipe_batch {
	const struct cspipe_range *ranges;
	size_t range_count;
	const struct cspipe_branch *branches;
	size_t branch_count;
	const struct cspipe_call *calls;
	size_t call_count;
	const struct cspipe_mark *marks;
	size_t mark_count;
};

/* A NULL or "-" path is stdin. NULL only for lack of memory: see cspipe_status() for the rest. */
struct cspipe *cspipe_open(const char *path);

/* Takes NULL. */
void cspipe_close(struct cspipe *stream);

/* Begins to read those kinds of record. A file can be read again; IDs keep their meaning. */
void cspipe_start(struct cspipe *stream, unsigned kinds);

/* Valid until the next start, next or close. NULL after the last, whether or not all was well. */
const struct cspipe_batch *cspipe_next(struct cspipe *stream);

/* The worst status so far, and its reason on one printable line; NULL with CSPIPE_DONE. */
enum cspipe_status cspipe_status(const struct cspipe *stream);
const char *cspipe_message(const struct cspipe *stream);

/* Names are a recording's own bytes: never NULL, but not always text. */

/* A thread, while it has one name. An unknown PID or TID is -1. */
struct cspipe_thread {
	int32_t pid, tid;
	const char *comm;
};

/* The first instruction of a range, or one end of a branch. */
struct cspipe_place {
	uint64_t offset; /* in the image */
	uint32_t image, symbol, line;
	uint32_t size; /* of the range, or the branch instruction, in bytes */
};

struct cspipe_image {
	const char *name;     /* as cs-print shows it */
	const char *file;     /* that its code was read from */
	const char *build_id; /* in hexadecimal */
};

struct cspipe_symbol {
	const char *name, *linkage_name;
	uint64_t offset, size;
	uint32_t image;
	uint32_t reserved;
};

struct cspipe_line {
	const char *file, *function;
	uint32_t number;
	uint32_t caller; /* the line where `function` was inlined, or 0 */
};

/*
 * IDs count from 1 and last until cspipe_close(), as do the strings. These return NULL for 0 and
 * for an ID that has not been given out. The struct is valid until the next start, next or close.
 */
const struct cspipe_thread *cspipe_thread_of(const struct cspipe *stream, uint32_t id);
const struct cspipe_place *cspipe_place_of(const struct cspipe *stream, uint32_t id);
const struct cspipe_image *cspipe_image_of(const struct cspipe *stream, uint32_t id);
const struct cspipe_symbol *cspipe_symbol_of(const struct cspipe *stream, uint32_t id);
const struct cspipe_line *cspipe_line_of(const struct cspipe *stream, uint32_t id);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
