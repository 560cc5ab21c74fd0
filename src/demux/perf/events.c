#include "demux/perf/events.h"

#include "stream/record.h"

#define MAX_EVENTS 65536
#define MAX_EVENT_IDS (1u << 20)

/* The fields of a sample that other records have too. Each takes eight bytes. */
#define COMMON_FIELDS                                                                              \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |             \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

struct event_id {
	uint64_t id;
	uint32_t event;
	bool has_cpu;
	int32_t cpu;
};

void events_init(struct event_table *events)
{
	*events = (struct event_table){ .by_id = TABLE(struct event_id, id) };
}

void events_free(struct event_table *events)
{
	vec_free(&events->attrs);
	table_free(&events->by_id);
}

static uint64_t fields_of(const struct perf_event_attr *attr)
{
	return attr->sample_id_all ? attr->sample_type & COMMON_FIELDS : 0;
}

struct error *events_add(struct event_table *events, struct bytes attr, struct bytes ids)
{
	size_t event = events->attrs.count;

	if (event == MAX_EVENTS ||
	    events->by_id.count + ids.size / sizeof(uint64_t) > MAX_EVENT_IDS)
		return error_new("more than %u events, or %u event IDs", MAX_EVENTS, MAX_EVENT_IDS);
	memcpy(vec_at(&events->attrs, event), attr.data,
	       MIN(attr.size, sizeof(struct perf_event_attr)));
	events->fields_differ |=
		fields_of(vec_last(&events->attrs)) != fields_of(events->attrs.items);
	for (struct cursor cursor = cursor_in(ids); cursor.left >= sizeof(uint64_t);) {
		struct event_id *entry =
			table_get(&events->by_id, &(uint64_t){ cursor_u64(&cursor) });

		entry->event = (uint32_t)event;
	}
	return NULL;
}

void events_add_index(struct event_table *events, struct bytes body)
{
	struct cursor cursor = cursor_in(body);

	for (uint64_t count = cursor_u64(&cursor); count && events->by_id.count < MAX_EVENT_IDS;
	     count--) {
		uint64_t id = cursor_u64(&cursor);

		cursor_u64(&cursor); /* its queue */

		int32_t cpu = (int32_t)cursor_u64(&cursor);

		cursor_u64(&cursor); /* its thread */
		if (cursor.overrun)
			return;

		struct event_id *entry = table_get(&events->by_id, &id);

		entry->has_cpu = cpu != NONE;
		entry->cpu = cpu;
	}
}

const struct perf_event_attr *events_of_pmu(const struct event_table *events, uint32_t pmu)
{
	vec_each(attr, &events->attrs)
		if (attr->type == pmu)
			return attr;
	return events->attrs.items;
}

bool events_are_timed(const struct event_table *events, uint32_t trace_pmu)
{
	vec_each(attr, &events->attrs)
		if ((attr->mmap || attr->mmap2 || attr->comm) &&
		    !(fields_of(attr) & PERF_SAMPLE_TIME))
			return false;
	return fields_of(events_of_pmu(events, trace_pmu)) & PERF_SAMPLE_TIME;
}

/* Events differ in their fields only if each record ends with an ID. perf's own have the ID 0. */
static uint64_t fields_in(const struct event_table *events, struct bytes body)
{
	uint64_t first = fields_of(events->attrs.items);

	if (!events->fields_differ || !(first & PERF_SAMPLE_IDENTIFIER) ||
	    body.size < sizeof(uint64_t))
		return first;

	uint64_t id = load64(body.data + body.size - sizeof(id));
	const struct event_id *entry = table_find(&events->by_id, &id);

	return entry ? fields_of(&events->attrs.items[entry->event]) : first;
}

bool events_take_sample(const struct event_table *events, struct bytes *body,
			struct perf_sample_id *sample)
{
	uint64_t fields = fields_in(events, *body);
	size_t size = (size_t)__builtin_popcountll(fields) * sizeof(uint64_t);

	*sample = (struct perf_sample_id){ .pid = NONE, .tid = NONE, .cpu = NONE };
	if (size > body->size)
		return false;
	body->size -= size;

	struct cursor cursor = cursor_over(body->data + body->size, size);

	if (fields & PERF_SAMPLE_TID) {
		sample->pid = (int32_t)cursor_u32(&cursor);
		sample->tid = (int32_t)cursor_u32(&cursor);
	}
	if (fields & PERF_SAMPLE_TIME)
		sample->time = cursor_u64(&cursor);

	uint64_t id = fields & PERF_SAMPLE_ID ? cursor_u64(&cursor) : 0;

	if (fields & PERF_SAMPLE_STREAM_ID)
		cursor_u64(&cursor);
	if (fields & PERF_SAMPLE_CPU) {
		sample->cpu = (int32_t)cursor_u32(&cursor);
		return true;
	}
	if (fields & PERF_SAMPLE_IDENTIFIER)
		id = cursor_u64(&cursor);

	const struct event_id *entry = table_find(&events->by_id, &id);

	if (entry && entry->has_cpu)
		sample->cpu = entry->cpu;
	return true;
}
