/*
 * Flow as cs-decode writes it: PATHS frames, and then a SCHEDULE frame that merges them by time.
 *
 * A PATHS frame holds some of one source's flow, as 16-bit codes. Most codes replay a path, which
 * is a few steps that an earlier code put in a slot of a table. Each decoding thread has a table of
 * its own, and the reader keeps a copy of each. So the bytes depend on how threads shared the work,
 * but the flow that they stand for does not. A RESET frame empties the tables.
 */
#pragma once

#include "stream/catalog.h"

#define PATH_TABLES 32
#define PATH_MAX_STEPS 127

/* A code below CODE_END replays that slot, which at first is empty. */
enum {
	CODE_END = 0x8000,    /* of a piece */
	CODE_CYCLES = 0x8001, /* plus n: a MARK_CYCLES of n */
	CODE_MARK = 0xff00,   /* the next mark */
	CODE_STEPS = 0xff00,  /* plus n, from 1: the next n steps */
	/* Plus n: the next n steps fill the slot that the next code replays. */
	CODE_DEFINE = 0xff80,
};

#define CODE_MAX_CYCLES (CODE_MARK - CODE_CYCLES - 1)

/* How many steps a code from CODE_STEPS on takes. */
static inline uint32_t code_step_count(uint16_t code)
{
	return code & PATH_MAX_STEPS;
}

/* In a PATHS frame: it gives no flow, and only defines paths. In a turn: see there. */
#define NO_SOURCE UINT16_MAX

/* The payload is the header, the marks, the steps and the codes. */
struct paths {
	struct paths_header {
		uint16_t source, table;
		uint32_t mark_count, step_count, code_count;
	} header;
	const struct mark *marks; /* with that source, and no steps */
	const uint32_t *steps;
	const uint16_t *codes;
};

/*
 * A SCHEDULE frame is a 64-bit time and then turns. A turn moves the time on, and gives its
 * source's flow up to the next CODE_END. What the turns leave follows them, source by source.
 */
struct turn {
	uint16_t source;
	uint16_t delay; /* with NO_SOURCE, in units of 65536 */
};

/* What is left without the first marks, steps and codes that `front` counts. */
struct paths paths_after(struct paths paths, struct paths_header front);

/* Writes as many frames as it takes. */
void paths_write(struct output *out, struct paths paths);

/* Whether the catalog has all that they refer to. */
bool steps_are_defined(const struct catalog *catalog, const uint32_t *steps, size_t count);
bool mark_is_sound(const struct catalog *catalog, const struct mark *mark);

/* Checks all but the codes. */
struct error *paths_parse(const struct frame *frame, const struct catalog *catalog,
			  struct paths *paths);

/*
 * Takes what a code from CODE_MARK on stands for, off the front of `paths`, whose codes start after
 * it. Returns its mark or steps, or NULL if the frame lacks them.
 */
static inline const void *paths_take(struct paths *paths, uint16_t code)
{
	uint32_t count = code_step_count(code);

	if (code == CODE_MARK)
		return paths->header.mark_count ? (paths->header.mark_count--, paths->marks++)
						: NULL;
	if (count > paths->header.step_count)
		return NULL;
	paths->header.step_count -= count;
	paths->steps += count;
	return paths->steps - count;
}

/*
 * The flow of PATHS frames, held until it is read. A zeroed one is empty; all fields are private.
 */
struct path_queue {
	uint32_t *tables[PATH_TABLES]; /* of entries, by slot */
	VEC(uint32_t) steps;	       /* of paths, and of what is queued */
	size_t live_steps;	       /* those left by the last compaction */

	VEC(uint32_t) entries; /* a run of steps or an event each; see flow_paths.c */
	VEC(struct mark) marks;
	VEC(struct queued_source) sources; /* by ID */
	VEC(uint16_t) busy;		   /* the sources that have any */
};

void path_queue_free(struct path_queue *queue);

/* Fails if the codes are bad, or too much is queued. The queue can then only be freed. */
struct error *path_queue_add(struct path_queue *queue, struct paths paths, bool with_cycles);

/* Drops the flow, and keeps the tables. */
void path_queue_clear(struct path_queue *queue);

#define PATH_READ_STEPS 2048
#define PATH_READ_ROOM (PATH_READ_STEPS + PATH_MAX_STEPS + 1)

/*
 * Takes a source's next steps, until `*pieces` ends have been passed and counted off, a mark is
 * next, or PATH_READ_STEPS are reached. `steps` has PATH_READ_ROOM. Returns how many.
 */
size_t path_queue_read_steps(struct path_queue *queue, uint16_t source, uint32_t *pieces,
			     uint32_t *steps);

/* Takes the mark that stopped the steps. Returns false if the source has no flow left instead. */
bool path_queue_read_mark(struct path_queue *queue, uint16_t source, struct mark *mark);
