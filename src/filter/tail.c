#include "filter/tail.h"

#include "stream/identity.h"

/* Flow with no branch in it must not fill the memory either: a thread holds only so many events. */
#define SPARE_EVENTS 65536
#define EVENTS_PER_BRANCH 16

/* A mark; or a step, as MARK_STEPS with the taken bit for its detail. */
struct event {
	uint64_t serial;
	uint64_t number; /* among its source's events */
	uint64_t time;
	struct held *block, *task;
	struct mark mark;
	int32_t tid;
	uint8_t context;
	bool ends_stretch; /* its source's next event is gone */
};

struct tail_thread {
	uint64_t key;
	VEC(struct event) events;
	size_t first; /* the ones before it are gone */
	size_t branches;
};

struct tail_source {
	uint64_t event_count;
	bool is_set;
	size_t thread;
	struct event next; /* the setting of its next event */
};

typedef VEC(struct event *) event_list;

void tail_init(struct tail *tail, const struct flow_reader *reader, uint32_t branches)
{
	*tail = (struct tail){ .reader = reader,
			       .limit = branches,
			       .threads = TABLE(struct tail_thread, key) };
	holdings_init(&tail->holdings, &reader->catalog);
}

void tail_set(struct tail *tail, const struct track *track)
{
	struct tail_source *source = vec_at(&tail->sources, track->source);

	if (!source->is_set || source->next.tid != track->tid) {
		uint64_t key = thread_key(track->tid, track->source);
		const struct tail_thread *thread = table_get(&tail->threads, &key);

		source->thread = (size_t)(thread - (struct tail_thread *)tail->threads.entries);
		source->is_set = true;
	}
	held_release(source->next.task);
	source->next = (struct event){ .time = tail->reader->time,
				       .task = hold_task(&tail->holdings, track->task),
				       .tid = track->tid,
				       .context = track->context };
}

static struct tail_thread *thread_of(const struct tail *tail, const struct tail_source *source)
{
	return (struct tail_thread *)tail->threads.entries + source->thread;
}

static bool is_branch(const struct event *event)
{
	return event->mark.kind == MARK_STEPS && event->mark.detail;
}

static void drop_oldest(struct tail_thread *thread)
{
	const struct event *event = &thread->events.items[thread->first++];

	thread->branches -= is_branch(event);
	held_release(event->block);
	held_release(event->task);
}

static void drop_all(struct tail_thread *thread)
{
	while (thread->first < thread->events.count)
		drop_oldest(thread);
}

static void trim(const struct tail *tail, struct tail_thread *thread)
{
	size_t most = SPARE_EVENTS + (size_t)tail->limit * EVENTS_PER_BRANCH;

	while (thread->branches > tail->limit || thread->events.count - thread->first > most)
		drop_oldest(thread);
	if (thread->first > thread->events.count / 2) {
		vec_remove(&thread->events, 0, thread->first);
		thread->first = 0;
	}
}

static void add_event(struct tail *tail, struct tail_source *source, struct mark mark,
		      uint32_t block)
{
	struct tail_thread *thread = thread_of(tail, source);
	struct event *event = vec_reserve(&thread->events, 1);

	*event = source->next;
	event->serial = tail->serial++;
	event->number = source->event_count++;
	event->block = hold_block(&tail->holdings, block);
	event->mark = mark;
	if (event->task)
		event->task->references++;
	thread->events.count++;
	thread->branches += is_branch(event);
}

void tail_steps(struct tail *tail, uint16_t source_id, const uint32_t *steps, size_t count)
{
	struct tail_source *source = &tail->sources.items[source_id];
	size_t first = count;

	for (size_t branches = 0; first; first--)
		if ((branches += step_taken(steps[first - 1])) > tail->limit)
			break;
	if (first)
		drop_all(thread_of(tail, source));
	source->event_count += first;
	for (size_t i = first; i < count; i++)
		add_event(tail, source,
			  (struct mark){ .detail = step_taken(steps[i]), .source = source_id },
			  step_block(steps[i]));
	trim(tail, thread_of(tail, source));
}

static bool has_location(const struct mark *mark)
{
	return mark->kind == MARK_EXCEPTION || mark->kind == MARK_GAP;
}

void tail_mark(struct tail *tail, struct mark mark)
{
	struct tail_source *source = vec_at(&tail->sources, mark.source);

	if (!source->is_set) {
		source->event_count++;
		return;
	}
	add_event(tail, source, mark, has_location(&mark) ? (uint32_t)mark.value : 0);
	trim(tail, thread_of(tail, source));
}

static int by_serial(const void *a, const void *b)
{
	return COMPARE((*(struct event *const *)a)->serial, (*(struct event *const *)b)->serial);
}

/* Leaves each source's count at the number of its events that are gone before the first. */
static void find_stretches(struct tail *tail, const event_list *events)
{
	for (size_t i = events->count; i--;) {
		struct event *event = events->items[i];
		struct tail_source *source = &tail->sources.items[event->mark.source];

		event->ends_stretch = event->number + 1 != source->event_count;
		source->event_count = event->number;
	}
}

static void write_event(const struct event *event, struct outlet *outlet)
{
	struct setting setting = { event->time, context_value(held_id(event->task), event->tid),
				   event->context };
	struct mark mark = event->mark;
	uint32_t step[1 + FLOW_STEP_SLACK] = { held_id(event->block) << 1 | mark.detail };

	outlet_set(outlet, mark.source, &setting);
	if (has_location(&mark))
		mark.value = held_id(event->block);
	if (mark.kind == MARK_STEPS)
		outlet_steps(outlet, mark.source, step, 1);
	else
		outlet_mark(outlet, mark);
	if (event->ends_stretch)
		outlet_mark(outlet, cut_mark(mark.source, 0));
}

static void write_batch(struct holdings *holdings, struct event *const *events, size_t count,
			struct outlet *outlet)
{
	holdings_begin_batch(holdings, &outlet->writer);
	for (size_t i = 0; i < count; i++) {
		holdings_define_block(holdings, events[i]->block, &outlet->writer);
		holdings_define_task(holdings, events[i]->task, &outlet->writer);
	}
	holdings_end_batch(holdings, &outlet->writer);
	for (size_t i = 0; i < count; i++)
		write_event(events[i], outlet);
}

static void write_events(struct tail *tail, struct outlet *outlet)
{
	event_list events = { 0 };

	table_each(struct tail_thread, thread, &tail->threads)
		for (size_t i = thread->first; i < thread->events.count; i++)
			vec_push(&events, &thread->events.items[i]);
	vec_sort(&events, by_serial);
	find_stretches(tail, &events);
	for (size_t id = 0; id < tail->sources.count; id++)
		if (tail->sources.items[id].event_count)
			outlet_mark(outlet, cut_mark((uint16_t)id, 0));
	for (size_t first = 0; first < events.count; first += HELD_BATCH)
		write_batch(&tail->holdings, events.items + first,
			    MIN(events.count - first, HELD_BATCH), outlet);
	vec_free(&events);
}

void tail_finish(struct tail *tail, struct outlet *outlet)
{
	write_events(tail, outlet);
	table_each(struct tail_thread, thread, &tail->threads) {
		drop_all(thread);
		vec_free(&thread->events);
	}
	vec_each(source, &tail->sources)
		held_release(source->next.task);
	table_free(&tail->threads);
	vec_free(&tail->sources);
	holdings_free(&tail->holdings);
}
