/* A recording's events, which say what fields end each of the kernel's records. */
#pragma once

#include "base/error.h"
#include "base/table.h"
#include "base/vec.h"
#include "perf/format.h"

struct event_table {
	VEC(struct perf_event_attr) attrs;

	/* private */
	struct table by_id;
	bool fields_differ;
};

void events_init(struct event_table *events);
void events_free(struct event_table *events);

/* `ids` are those by which records name the event. Fails past the limit on either. */
struct error *events_add(struct event_table *events, struct bytes attr, struct bytes ids);

/* From ID_INDEX: the CPU that each ID was opened on, for records that do not name theirs. */
void events_add_index(struct event_table *events, struct bytes body);

/* The first event of a PMU, or else the first of all. There must be one. */
const struct perf_event_attr *events_of_pmu(const struct event_table *events, uint32_t pmu);

/* Whether AUX records and sideband all have times. */
bool events_are_timed(const struct event_table *events, uint32_t trace_pmu);

/* Takes the sample ID off the end of a record's body. Returns false if that is too short. */
bool events_take_sample(const struct event_table *events, struct bytes *body,
			struct perf_sample_id *sample);
