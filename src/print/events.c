#include "print/events.h"

/* Past this, as where a long time has no flow, events are listed early. */
#define MAX_WAITING ((size_t)1 << 16)

struct thread_name {
	int32_t tid;
	char comm[sizeof(((struct listed_event *)0)->comm)];
};

static const char *name_of(struct listed_events *events, int32_t tid)
{
	return ((const struct thread_name *)table_get(&events->names, &tid))->comm;
}

static void name_thread(struct listed_events *events, int32_t tid, const char *comm)
{
	struct thread_name name = { .tid = tid };

	memcpy(name.comm, comm, strnlen(comm, sizeof(name.comm) - 1));
	*(struct thread_name *)table_get(&events->names, &tid) = name;
}

static void drop_listed(struct listed_events *events)
{
	for (size_t i = 0; i < events->next; i++)
		free(events->waiting.items[i].storage);
	vec_remove(&events->waiting, 0, events->next);
	events->next = 0;
}

static void hold(struct listed_events *events, const struct record *record, int32_t pid,
		 int32_t tid, int32_t cpu)
{
	struct listed_event event = { *record, pid, tid, .cpu = cpu };

	memcpy(event.comm, name_of(events, tid), sizeof(event.comm));
	event.storage = record_keep(&event.record);
	if (2 * events->next > events->waiting.count)
		drop_listed(events);
	vec_push(&events->waiting, event);
}

void listed_events_add(struct listed_events *events, const struct record *record)
{
	const struct switch_record *switched = &record->switch_in;

	if (!events->maps && !events->tasks && !events->switches)
		return;
	if (!events->names.entry_size)
		events->names = TABLE(struct thread_name, tid);
	switch (record->type) {
	case FRAME_MAP:
		if (events->maps)
			hold(events, record, record->map.pid, record->map.tid, record->map.cpu);
		break;
	case FRAME_COMM:
		name_thread(events, record->comm.tid, record->comm.name);
		if (events->tasks)
			hold(events, record, record->comm.pid, record->comm.tid, NONE);
		break;
	case FRAME_FORK:
		name_thread(events, record->fork.tid, name_of(events, record->fork.parent_tid));
		if (events->tasks)
			hold(events, record, record->fork.pid, record->fork.tid, NONE);
		break;
	case FRAME_EXIT:
		if (events->tasks)
			hold(events, record, record->exit.pid, record->exit.tid, NONE);
		break;
	case FRAME_SWITCH:
		if (events->switches && switched->kind != SWITCH_TRACE_START)
			hold(events, record, switched->pid, switched->tid, switched->cpu);
		break;
	default:
		break;
	}
}

const struct listed_event *listed_events_next(struct listed_events *events, uint64_t time)
{
	size_t left = events->waiting.count - events->next;

	if (!left ||
	    (left <= MAX_WAITING && events->waiting.items[events->next].record.time > time))
		return NULL;
	return &events->waiting.items[events->next++];
}

void listed_events_free(struct listed_events *events)
{
	events->next = events->waiting.count;
	drop_listed(events);
	vec_free(&events->waiting);
	table_free(&events->names);
}
