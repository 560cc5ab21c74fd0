#include "order/drains.h"

struct drain {
	struct drained {
		enum {
			DRAINED_SOURCE,
			DRAINED_SINK,
			DRAINED_QUEUE
		} what;
		uint32_t id;
	} key;
	uint64_t latest, previous; /* one record's runs all have the same time */
};

void drains_init(struct drains *drains)
{
	drains->times = TABLE(struct drain, key);
}

void drains_free(struct drains *drains)
{
	table_free(&drains->times);
}

static uint64_t note(struct drains *drains, struct drained key, uint64_t time, bool has_bytes)
{
	struct drain *drain = table_get(&drains->times, &key);

	if (time > drain->latest && has_bytes) {
		drain->previous = drain->latest;
		drain->latest = time;
	}
	return time > drain->latest ? drain->latest : MIN(drain->previous, time);
}

uint64_t drains_add(struct drains *drains, const struct source_record *source, int32_t queue,
		    uint64_t time, bool has_bytes)
{
	uint64_t by_source =
		note(drains, (struct drained){ DRAINED_SOURCE, source->id }, time, has_bytes);
	uint64_t by_queue =
		note(drains, (struct drained){ DRAINED_QUEUE, (uint32_t)queue }, time, has_bytes);
	uint64_t by_sink = source->sink
				   ? note(drains, (struct drained){ DRAINED_SINK, source->sink },
					  time, has_bytes)
				   : 0;

	return MAX(MAX(by_source, by_queue), by_sink);
}

uint64_t drains_of_source(const struct drains *drains, const struct source_record *source)
{
	const struct drain *own =
		table_find(&drains->times, &(struct drained){ DRAINED_SOURCE, source->id });
	const struct drain *sink =
		table_find(&drains->times, &(struct drained){ DRAINED_SINK, source->sink });

	return MAX(own ? own->latest : 0, sink ? sink->latest : 0);
}
