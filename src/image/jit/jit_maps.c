#include "image/jit/jit_maps.h"

#include <time.h>

#include "stream/timestamp.h"

/* The most that a compiler is taken to need from stamping its dump's header to mapping the dump. */
#define MAX_MAPPING_DELAY (NS_PER_SECOND / 100)

/* A header that is older than the first code by more has, as in V8, the time of another clock. */
#define MAX_HEADER_AGE (600 * NS_PER_SECOND)

/* NTP steers CLOCK_MONOTONIC and not perf's clock, by up to one part in this many. */
#define DRIFT 10000

void jit_maps_free(struct jit_maps *maps)
{
	vec_each(process, &maps->processes)
		jitdump_free(&process->dump);
	vec_free(&maps->processes);
	vec_free(&maps->due);
}

void jit_maps_add(struct jit_maps *maps, const struct record *record)
{
	if (record->type == FRAME_CLOCK)
		maps->clock = record->clock;
	if (record->type == FRAME_RECORDING) {
		maps->ended = record->recording.end_time;
		maps->timed = record->recording.timed;
		maps->monotonic = record->recording.clock_id == CLOCK_MONOTONIC;
	}
}

void jit_maps_add_dump(struct jit_maps *maps, const struct map_record *map, struct image *image)
{
	/* The maps that come from here are of code, which follows the dump's header. */
	if (map->offset)
		return;
	vec_each(process, &maps->processes)
		if (process->image == image && process->pid == map->pid)
			return;
	vec_push(&maps->processes,
		 (struct jit_process){
			 .image = image, .pid = map->pid, .tid = map->tid, .mapped = map->time });
}

/*
 * perf refuses -k with CoreSight, so its clock is not the dump's. A compiler maps its dump about
 * when it stamps the header, and before it logs any code. This errs on the early side: new code
 * runs at once, while the code that it replaces has been dead for a time.
 */
static uint64_t clock_offset(const struct jit_process *process, uint64_t created, uint64_t first)
{
	if (process->mapped)
		return process->mapped - (first - created <= MAX_HEADER_AGE
						  ? MIN(first, created + MAX_MAPPING_DELAY)
						  : first);
	warn_user("%s: opened before the recording began, so its times are only roughly known, and "
		  "code that was replaced may be mistaken; start the program under perf record",
		  process->image->record.path);
	return 0;
}

static uint64_t nanoseconds_of(const struct jit_maps *maps, const struct jitdump *dump,
			       uint64_t time)
{
	return dump->counts_ticks && clock_can_convert(&maps->clock)
		       ? timestamp_convert(&maps->clock, time)
		       : time;
}

static uint64_t time_of_next(const struct jit_maps *maps, struct jit_process *process)
{
	const struct jitdump *dump = &process->dump;
	uint64_t time = nanoseconds_of(maps, dump, process->next.time);

	if (!maps->timed || (dump->counts_ticks && !clock_can_convert(&maps->clock)))
		return process->mapped;
	/* Either the counter converts to perf's own clock, or the recording has the dump's. */
	if (dump->counts_ticks != maps->monotonic)
		return MAX(time, process->mapped);
	if (!process->begun) {
		process->clock_offset =
			clock_offset(process, nanoseconds_of(maps, dump, dump->created), time);
		process->first_time = time;
		process->begun = true;
	}
	time -= subtract_saturating(time, process->first_time) / DRIFT;
	return MAX(time + process->clock_offset, process->mapped);
}

static void collect(struct jit_maps *maps, struct jit_process *process, uint64_t until)
{
	struct map_record map = process->image->map;

	map.pid = process->pid;
	map.tid = process->tid;
	process->dump.file = process->image->file;
	while (process->dump.file && !process->finished &&
	       (process->has_next =
			process->has_next || jitdump_next(&process->dump, &process->next)) &&
	       (map.time = time_of_next(maps, process)) <= until) {
		map.start = process->next.address;
		map.size = process->next.size;
		map.offset = process->next.offset;
		vec_push(&maps->due, map);
		process->has_next = false;
	}
	if (!process->has_next && maps->ended && process->dump.file &&
	    process->dump.file->on_disk) {
		process->finished = true;
		jitdump_free(&process->dump);
	}
}

static int compare_latest_first(const void *left, const void *right)
{
	const struct map_record *a = left, *b = right;

	return COMPARE(b->time, a->time) ?: COMPARE(b->offset, a->offset) ?: COMPARE(b->pid, a->pid);
}

bool jit_maps_next(struct jit_maps *maps, uint64_t until, struct map_record *map)
{
	if (!maps->due.count) {
		vec_each(process, &maps->processes)
			collect(maps, process, until);
		vec_sort(&maps->due, compare_latest_first);
	}
	if (!maps->due.count)
		return false;
	*map = maps->due.items[--maps->due.count];
	return true;
}
