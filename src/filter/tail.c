#include "filter/tail.h"

#include "stream/identity.h"

/* Flow with no branch in it must not fill the memory either: a thread holds only so many items. */
#define SPARE_ITEMS 65536
#define ITEMS_PER_BRANCH 16

/* A step, or a mark's location. These are most of what is held. */
struct __attribute__((packed)) item {
	struct held *block;
	bool taken;
};

/* A mark, which has one item; or some steps, as MARK_STEPS. */
struct event {
	uint64_t serial;
	uint64_t number; /* of its first item, among its source's */
	uint64_t time;
	struct held *task;
	const struct item *items; /* set at the end */
	struct mark mark;
	uint32_t count; /* of items */
	int32_t tid;
	uint8_t context;
	bool ends_stretch; /* its source's next item is gone */
};

struct tail_thread {
	uint64_t key;
	VEC(struct event) events;
	VEC(struct item) items;
	size_t first_event, first_item; /* the ones before them are gone */
	size_t branches;
};

struct tail_source {
	uint64_t item_count;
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

static void drop_oldest(struct tail_thread *thread)
{
	struct event *event = &thread->events.items[thread->first_event];
	struct item item = thread->items.items[thread->first_item++];

	thread->branches -= item.taken;
	held_release(item.block);
	event->number++;
	if (!--event->count) {
		held_release(event->task);
		thread->first_event++;
	}
}

static size_t items_held(const struct tail_thread *thread)
{
	return thread->items.count - thread->first_item;
}

static void drop_all(struct tail_thread *thread)
{
	while (items_held(thread))
		drop_oldest(thread);
}

static void trim(const struct tail *tail, struct tail_thread *thread)
{
	size_t most = SPARE_ITEMS + (size_t)tail->limit * ITEMS_PER_BRANCH;

	while (thread->branches > tail->limit || items_held(thread) > most)
		drop_oldest(thread);
	if (thread->first_item > items_held(thread)) {
		vec_remove(&thread->events, 0, thread->first_event);
		vec_remove(&thread->items, 0, thread->first_item);
		thread->first_event = thread->first_item = 0;
	}
}

/* Returns where the event's items go. */
static struct item *add_event(struct tail *tail, struct tail_source *source, struct mark mark,
			      size_t count)
{
	struct tail_thread *thread = thread_of(tail, source);
	struct item *items = vec_reserve(&thread->items, count);
	struct event event = source->next;

	event.serial = tail->serial++;
	event.number = source->item_count;
	event.mark = mark;
	event.count = (uint32_t)count;
	if (event.task)
		event.task->references++;
	vec_push(&thread->events, event);
	thread->items.count += count;
	source->item_count += count;
	return items;
}

/* How many steps precede their last `limit` branches and the flow that leads to those. */
static size_t steps_too_old(const uint32_t *steps, size_t count, size_t limit)
{
	if (count <= limit)
		return 0;
	for (size_t branches = 0; count; count--)
		if ((branches += step_taken(steps[count - 1])) > limit)
			break;
	return count;
}

void tail_steps(struct tail *tail, uint16_t source_id, const uint32_t *steps, size_t count)
{
	struct tail_source *source = &tail->sources.items[source_id];
	struct tail_thread *thread = thread_of(tail, source);
	size_t first = steps_too_old(steps, count, tail->limit);

	if (first)
		drop_all(thread);
	source->item_count += first;

	struct item *item =
		add_event(tail, source, (struct mark){ .source = source_id }, count - first);

	for (size_t i = first; i < count; i++) {
		*item++ = (struct item){ hold_block(&tail->holdings, step_block(steps[i])),
					 step_taken(steps[i]) };
		thread->branches += step_taken(steps[i]);
	}
	trim(tail, thread);
}

static bool has_location(const struct mark *mark)
{
	return mark->kind == MARK_EXCEPTION || mark->kind == MARK_GAP;
}

void tail_mark(struct tail *tail, struct mark mark)
{
	struct tail_source *source = vec_at(&tail->sources, mark.source);

	if (!source->is_set) {
		source->item_count++;
		return;
	}
	*add_event(tail, source, mark, 1) = (struct item){
		.block = hold_block(&tail->holdings, has_location(&mark) ? (uint32_t)mark.value : 0)
	};
	trim(tail, thread_of(tail, source));
}

static int by_serial(const void *a, const void *b)
{
	return COMPARE((*(struct event *const *)a)->serial, (*(struct event *const *)b)->serial);
}

/* Leaves each source's count at the number of its items that are gone before the first. */
static void find_stretches(struct tail *tail, const event_list *events)
{
	for (size_t i = events->count; i--;) {
		struct event *event = events->items[i];
		struct tail_source *source = &tail->sources.items[event->mark.source];

		event->ends_stretch = event->number + event->count != source->item_count;
		source->item_count = event->number;
	}
}

/* One item, on its way out. */
struct entry {
	const struct event *event;
	uint32_t index;
};

static void write_entry(struct entry entry, struct outlet *outlet)
{
	const struct event *event = entry.event;
	struct item item = event->items[entry.index];
	struct setting setting = { event->time, context_value(held_id(event->task), event->tid),
				   event->context };
	struct mark mark = event->mark;
	uint32_t step[1 + FLOW_STEP_SLACK] = { held_id(item.block) << 1 | item.taken };

	outlet_set(outlet, mark.source, &setting);
	if (has_location(&mark))
		mark.value = held_id(item.block);
	if (mark.kind == MARK_STEPS)
		outlet_steps(outlet, mark.source, step, 1);
	else
		outlet_mark(outlet, mark);
	if (event->ends_stretch && entry.index == event->count - 1)
		outlet_mark(outlet, cut_mark(mark.source, 0));
}

static void write_batch(struct holdings *holdings, const struct entry *batch, size_t count,
			struct outlet *outlet)
{
	holdings_begin_batch(holdings, &outlet->writer);
	for (const struct entry *entry = batch; entry < batch + count; entry++) {
		holdings_define_block(holdings, entry->event->items[entry->index].block,
				      &outlet->writer);
		holdings_define_task(holdings, entry->event->task, &outlet->writer);
	}
	holdings_end_batch(holdings, &outlet->writer);
	for (size_t i = 0; i < count; i++)
		write_entry(batch[i], outlet);
}

static void write_events(struct holdings *holdings, const event_list *events, struct outlet *outlet)
{
	struct entry batch[HELD_BATCH];
	size_t count = 0;

	vec_each(event, events) {
		for (uint32_t i = 0; i < (*event)->count; i++) {
			batch[count++] = (struct entry){ *event, i };
			if (count == HELD_BATCH) {
				write_batch(holdings, batch, count, outlet);
				count = 0;
			}
		}
	}
	write_batch(holdings, batch, count, outlet);
}

static void list_events(struct tail_thread *thread, event_list *events)
{
	size_t item = thread->first_item;

	for (size_t i = thread->first_event; i < thread->events.count; i++) {
		struct event *event = &thread->events.items[i];

		event->items = &thread->items.items[item];
		item += event->count;
		vec_push(events, event);
	}
}

static void write_flow(struct tail *tail, struct outlet *outlet)
{
	event_list events = { 0 };

	table_each(struct tail_thread, thread, &tail->threads)
		list_events(thread, &events);
	vec_sort(&events, by_serial);
	find_stretches(tail, &events);
	for (size_t id = 0; id < tail->sources.count; id++)
		if (tail->sources.items[id].item_count)
			outlet_mark(outlet, cut_mark((uint16_t)id, 0));
	write_events(&tail->holdings, &events, outlet);
	vec_free(&events);
}

void tail_finish(struct tail *tail, struct outlet *outlet)
{
	write_flow(tail, outlet);
	table_each(struct tail_thread, thread, &tail->threads) {
		drop_all(thread);
		vec_free(&thread->events);
		vec_free(&thread->items);
	}
	vec_each(source, &tail->sources)
		held_release(source->next.task);
	table_free(&tail->threads);
	vec_free(&tail->sources);
	holdings_free(&tail->holdings);
}
