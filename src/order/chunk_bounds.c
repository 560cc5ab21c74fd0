#include "order/chunk_bounds.h"

/* The last two AUX records of a source, a sink or a queue. All runs of a record have its time. */
struct aux_times {
	struct aux_key {
		enum {
			OF_SOURCE,
			OF_SINK,
			OF_QUEUE
		} of;
		uint32_t id;
	} key;
	uint64_t latest, previous;
};

void chunk_bounds_init(struct chunk_bounds *bounds)
{
	bounds->aux_times = TABLE(struct aux_times, key);
}

void chunk_bounds_free(struct chunk_bounds *bounds)
{
	table_free(&bounds->aux_times);
}

uint64_t chunk_bounds_add(struct chunk_bounds *bounds, const struct source_record *source,
			  int32_t queue, uint64_t time, bool has_bytes)
{
	const struct aux_key keys[] = { { OF_SOURCE, source->id },
					{ OF_QUEUE, (uint32_t)queue },
					{ OF_SINK, source->sink } };
	uint64_t after = 0;

	for (size_t i = 0; i < ARRAY_SIZE(keys) - !source->sink; i++) {
		struct aux_times *times = table_get(&bounds->aux_times, &keys[i]);

		if (time > times->latest && has_bytes) {
			times->previous = times->latest;
			times->latest = time;
		}
		after = MAX(after, time > times->latest ? times->latest : times->previous);
	}
	return MIN(after, time);
}

uint64_t chunk_bounds_next(const struct chunk_bounds *bounds, const struct source_record *source)
{
	const struct aux_times *own =
		table_find(&bounds->aux_times, &(struct aux_key){ OF_SOURCE, source->id });
	const struct aux_times *sink =
		table_find(&bounds->aux_times, &(struct aux_key){ OF_SINK, source->sink });

	return MAX(own ? own->latest : 0, sink ? sink->latest : 0);
}
