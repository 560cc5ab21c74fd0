/*
 * Turns the events in the jitdumps that processes have mapped into maps, on the recording's clock.
 */
#pragma once

#include "image/image.h"
#include "image/jit/jitdump.h"

/* One process's dump. */
struct jit_process {
	struct image *image;
	int32_t pid, tid;
	uint64_t mapped; /* when it mapped the dump */

	/* private */
	struct jitdump dump;
	struct jit_event next;
	bool has_next, begun, finished;
	uint64_t first_time, clock_offset;
};

/* A zeroed one is empty. */
struct jit_maps {
	VEC(struct jit_process) processes;

	/* private */
	bool timed, monotonic;
	bool ended; /* the recording has, so nothing that is added to a dump on disk matters */
	struct clock_record clock;
	VEC(struct map_record) due; /* the latest first */
};

void jit_maps_free(struct jit_maps *maps);

/* Takes in RECORDING and CLOCK records, and ignores the others. */
void jit_maps_add(struct jit_maps *maps, const struct record *record);

/* Takes a map of an IMAGE_JIT image. Only the first by each process counts. */
void jit_maps_add_dump(struct jit_maps *maps, const struct map_record *map, struct image *image);

/*
 * Gives the next map with a time up to `until`, in the order of time. The image of every process
 * must have been opened; a map's strings are that image's.
 */
bool jit_maps_next(struct jit_maps *maps, uint64_t until, struct map_record *map);
