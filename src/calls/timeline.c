/*
 * Calls as events on tracks. A call's B is held back until it has lasted the least duration. If the
 * user gave none, events wait in memory, and the least duration rises whenever they are too many.
 */
#include "calls/timeline.h"

#include "calls/calls.h"

/* Above any TID of Linux. A source whose thread is not known is shown as this plus its ID. */
#define FIRST_SOURCE_TID (1 << 22)
#define RTOS_TRACKS 65536

/*
 * Instants have no duration to choose them by. Gaps and exceptions each get this part of the room.
 */
#define INSTANTS_PART 8

/* What a source is running. */
struct cpu_slice {
	bool open, stopped;
	uint32_t thread; /* its track */
	uint64_t start, end;
};

/* A frame's tag is its track, and a stack's the number of its frames that have had their B. */
struct timeline {
	const struct timeline_writer *writer;
	struct timeline_file file;
	struct table tracks;
	struct names names;
	VEC(struct cpu_slice) cpus; /* by source */
	uint64_t least;

	VEC(struct timeline_event) held;
	size_t max_held;
	uint64_t folded_calls;
	uint64_t exceptions, gaps; /* written or not */
};

static struct timeline_track *track_at(const struct timeline *timeline, uint32_t index)
{
	return (struct timeline_track *)timeline->tracks.entries + index;
}

static void write_event(struct timeline *timeline, const struct timeline_event *event)
{
	struct timeline_track *track = track_at(timeline, event->track);

	if (!track->described)
		timeline->writer->describe(&timeline->file, event->track, track);
	track->described = true;
	timeline->writer->write(&timeline->file, event, track);
}

/* Gives each held B the duration of its E. One that has none yet is longer than any. */
static void find_durations(struct timeline *timeline)
{
	autofree size_t *innermost = xcalloc(timeline->tracks.count, sizeof(*innermost));
	autofree uint32_t *outer = xcalloc(timeline->held.count, sizeof(*outer));

	for (size_t i = 0; i < timeline->held.count; i++) {
		struct timeline_event *event = &timeline->held.items[i];
		size_t *open = &innermost[event->track];

		if (event->phase == 'B') {
			outer[i] = (uint32_t)*open;
			*open = i;
		} else if (event->phase == 'E') {
			timeline->held.items[*open].duration = event->duration;
			*open = outer[*open];
		}
	}
}

/* The next of 1, 2, 5, 10, 20 and so on. */
static uint64_t next_round_number(uint64_t number)
{
	uint64_t digit = number;

	while (digit >= 10)
		digit /= 10;
	return !number ? 1 : digit == 2 ? number / 2 * 5 : number * 2;
}

/* A call lasts no longer than its caller, so what is left still nests. */
static void fold_short_events(struct timeline *timeline)
{
	find_durations(timeline);
	for (size_t endless = 0;
	     timeline->held.count > endless + timeline->writer->max_events / 3 &&
	     timeline->least < UINT64_MAX / 5;) {
		size_t kept = endless = 0;

		timeline->least = next_round_number(timeline->least);
		vec_each(event, &timeline->held) {
			endless += event->duration == UINT64_MAX;
			if (event->duration >= timeline->least)
				timeline->held.items[kept++] = *event;
			else
				timeline->folded_calls += event->phase == 'E';
		}
		timeline->held.count = kept;
	}
	timeline->max_held = MAX(timeline->writer->max_events, timeline->held.count * 3 / 2);
}

static void add_event(const struct calls *calls, struct timeline_event event)
{
	struct timeline *timeline = calls->state;

	if (calls->has_min_duration) {
		write_event(timeline, &event);
		return;
	}
	vec_push(&timeline->held, event);
	if (timeline->held.count >= timeline->max_held)
		fold_short_events(timeline);
}

static uint32_t find_track(struct timeline *timeline, struct timeline_track_key key)
{
	return (uint32_t)((struct timeline_track *)table_get(&timeline->tracks, &key) -
			  track_at(timeline, 0));
}

static void name_track(struct timeline *timeline, uint32_t index, const char *name)
{
	struct timeline_track *track = track_at(timeline, index);

	if (track->name && strcmp(track->name, name) == 0)
		return;
	track->name = names_intern(&timeline->names, name);
	track->described = false;
}

/* A thread's state track comes right after its calls. */
static uint32_t thread_track(struct timeline *timeline, const struct stack *stack)
{
	uint32_t rtos_task = (stack->rtos_task + 1) % RTOS_TRACKS; /* 0 if it is undecided */
	int32_t source_tid = FIRST_SOURCE_TID + stack->source;
	int32_t pid = !stack->tid      ? 0
		      : stack->pid > 0 ? stack->pid
		      : stack->tid > 0 ? stack->tid
				       : source_tid;
	int32_t tid = stack->tid > 0	  ? stack->tid
		      : !stack->rtos_task ? source_tid
					  : source_tid + (int32_t)((rtos_task ?: 1) * MAX_SOURCES);
	uint32_t index = find_track(timeline, (struct timeline_track_key){ pid, tid, TRACK_CALLS });

	find_track(timeline, (struct timeline_track_key){ pid, tid, TRACK_STATE });
	return index;
}

static void name_thread(const struct calls *calls, uint32_t index, const struct stack *stack)
{
	autofree char *name = calls_thread_name(calls, stack);
	autofree char *state = xasprintf("%s: off CPU, exceptions, gaps", name);

	name_track(calls->state, index, name);
	name_track(calls->state, index + 1, state);
}

static inline uint64_t clock_time(const struct calls *calls, const struct stack_clock *clock)
{
	return calls->stream_weight == WEIGHT_TIME     ? clock->time
	       : calls->stream_weight == WEIGHT_CYCLES ? clock->cycles
						       : clock->instructions;
}

/* speedscope sorts a B and an E of one time by their names, so such a pair is kept apart. */
static uint64_t advance(struct timeline_track *track, uint64_t time, char phase)
{
	track->latest += phase != track->phase && track->phase;
	track->phase = phase;
	return track->latest = MAX(time + track->shift, track->latest);
}

static void enter(void *self, struct stack *stack)
{
	const struct calls *calls = self;
	struct stack_frame *frame = vec_last(&stack->frames);

	/* A thread's PID may become known late, and its open frames must end where they began. */
	if (likely(stack->frames.count > 1)) {
		frame->tag = frame[-1].tag;
		return;
	}
	frame->tag = thread_track(calls->state, stack);
	name_thread(calls, frame->tag, stack);

	struct timeline_track *track = track_at(calls->state, frame->tag);

	if (!track->phase && track->latest)
		track->shift =
			subtract_saturating(track->latest + 1, clock_time(calls, &stack->clock));
}

static void add_call_event(const struct calls *calls, const struct stack_frame *frame,
			   struct timeline_event event)
{
	event.track = frame->tag;
	event.name = function_name(&calls->functions, frame->function);
	event.time = advance(track_at(calls->state, frame->tag), event.time, event.phase);
	add_event(calls, event);
}

static void leave(void *self, struct stack *stack)
{
	const struct calls *calls = self;
	struct timeline *timeline = calls->state;
	const struct stack_frame *frame = vec_last(&stack->frames);
	uint64_t now = clock_time(calls, &stack->clock);
	uint64_t duration = now - clock_time(calls, &frame->start);

	if (stack->frames.count > calls->max_depth)
		return;
	if (duration < timeline->least && stack->tag < stack->frames.count) {
		timeline->folded_calls++;
		return;
	}
	for (; stack->tag < stack->frames.count; stack->tag++) {
		const struct stack_frame *open = &stack->frames.items[stack->tag];

		add_call_event(calls, open,
			       (struct timeline_event){ .time = clock_time(calls, &open->start),
							.duration = UINT64_MAX,
							.phase = 'B' });
	}
	stack->tag--;
	add_call_event(calls, frame,
		       (struct timeline_event){ .time = now,
						.duration = duration,
						.phase = 'E',
						.has_gap = frame_has_gap(stack, frame) });
}

static void add_slice(const struct calls *calls, uint32_t track, const char *name, uint64_t start,
		      uint64_t end)
{
	const struct timeline *timeline = calls->state;

	if (end > start && end - start >= timeline->least)
		add_event(calls,
			  (struct timeline_event){ start, end - start, name, track, 'X', false });
}

static uint32_t cpu_track(const struct calls *calls, uint16_t source)
{
	int32_t cpu = call_reader_catalog(&calls->reader)->sources.items[source].cpu;
	autofree char *name = cpu < 0 ? xasprintf("source %u", source) : xasprintf("CPU %d", cpu);
	struct timeline_track_key key = { NONE, cpu < 0 ? FIRST_SOURCE_TID + source : cpu,
					  TRACK_CPU };
	uint32_t index = find_track(calls->state, key);

	name_track(calls->state, index, name);
	return index;
}

static void close_cpu_slice(const struct calls *calls, uint16_t source)
{
	struct timeline *timeline = calls->state;
	struct cpu_slice *slice = &timeline->cpus.items[source];

	if (slice->open && slice->end - slice->start >= timeline->least) {
		struct timeline_track thread = *track_at(timeline, slice->thread);
		autofree char *name = thread.key.tid < FIRST_SOURCE_TID
					      ? xasprintf("%s %d", thread.name, thread.key.tid)
					      : xstrdup(thread.name);

		add_slice(calls, cpu_track(calls, source), names_intern(&timeline->names, name),
			  slice->start + thread.shift, slice->end + thread.shift);
	}
	slice->open = false;
}

/* The thread starts to run on a source. A stop that is too short to show ends no slice. */
static void start_running(const struct calls *calls, const struct stack *stack, uint32_t index)
{
	struct timeline *timeline = calls->state;
	struct cpu_slice *slice = &timeline->cpus.items[stack->source];
	struct timeline_track thread = *track_at(timeline, index);
	uint64_t now = MAX(calls->reader.sharer.now.time, MAX(thread.stopped_at, slice->end));

	if (thread.stopped_by)
		add_slice(calls, index + 1, thread.stopped_by, thread.stopped_at + thread.shift,
			  now + thread.shift);
	if (slice->thread != index || now - slice->end >= MAX(timeline->least, 1))
		close_cpu_slice(calls, stack->source);
	if (!slice->open)
		*slice = (struct cpu_slice){
			.open = true, .thread = index, .start = now, .end = now
		};
	slice->stopped = false;
}

static void ran(void *self, struct stack *stack)
{
	const struct calls *calls = self;
	struct timeline *timeline = calls->state;
	struct cpu_slice *slice = vec_at(&timeline->cpus, stack->source);
	uint32_t index = stack->frames.items->tag;
	const char *comm = call_reader_catalog(&calls->reader)->tasks.items[stack->task].comm;

	if (*comm && strcmp(comm, track_at(timeline, index)->name) != 0)
		name_thread(calls, index, stack);

	/* The other clocks are each thread's own. */
	if (calls->stream_weight != WEIGHT_TIME)
		return;
	if (!slice->open || slice->stopped || slice->thread != index)
		start_running(calls, stack, index);

	struct timeline_track *track = track_at(timeline, index);

	slice->end = MAX(slice->end, stack->clock.time);
	track->stopped_at = stack->clock.time;
	track->stopped_by = "off CPU";
}

static const char *reason_for_stop(const struct stack *stack, const struct mark *mark)
{
	if (mark->kind == MARK_GAP)
		return mark->detail == GAP_FILTERED ? "filtered" : "in a gap";
	if (mark->kind == MARK_PAUSE && branch_is_exception(stack->pending.flags))
		return "in the kernel or off CPU";
	return mark->kind == MARK_PAUSE && stack->context & CONTEXT_LEVEL ? "off CPU"
									  : "not traced";
}

static void add_instant(const struct calls *calls, uint64_t *count, uint32_t track, uint64_t time,
			const char *name)
{
	struct timeline *timeline = calls->state;

	if (++*count <= timeline->writer->max_events / INSTANTS_PART || calls->has_min_duration)
		add_event(calls, (struct timeline_event){ time, UINT64_MAX,
							  names_intern(&timeline->names, name),
							  track, 'i', false });
}

static void take_mark(void *self, const struct track *track, const struct mark *mark)
{
	const struct calls *calls = self;
	struct timeline *timeline = calls->state;

	if (mark->kind != MARK_EXCEPTION && !mark_breaks_flow(mark))
		return;

	const struct stack *stack = stacks_on(&calls->reader.stacks, track->source);
	struct cpu_slice *slice = vec_at(&timeline->cpus, track->source);
	bool has_thread = stack && stack->source == track->source && stack->frames.count;
	uint32_t thread = has_thread ? stack->frames.items->tag : 0;

	if (mark_breaks_flow(mark) && !slice->stopped && has_thread && slice->thread == thread &&
	    slice->open)
		track_at(timeline, thread)->stopped_by = reason_for_stop(stack, mark);
	slice->stopped |= mark_breaks_flow(mark);
	if (mark->kind != MARK_EXCEPTION &&
	    (mark->kind != MARK_GAP || mark->detail == GAP_FILTERED))
		return;

	autofree char *name = mark->kind == MARK_GAP
				      ? xasprintf("gap: %s", gap_names[mark->detail])
				      : xasprintf("%s (exception %u)",
						  calls_exception_name(exception_branch_kind(mark)),
						  mark->number);
	uint64_t time = calls->stream_weight == WEIGHT_TIME ? calls->reader.sharer.now.time
			: has_thread			    ? clock_time(calls, &stack->clock)
							    : 0;

	add_instant(calls, mark->kind == MARK_GAP ? &timeline->gaps : &timeline->exceptions,
		    has_thread ? thread + 1 : cpu_track(calls, track->source),
		    time + (has_thread ? track_at(timeline, thread)->shift : 0), name);
}

static void end_flow(struct calls *calls)
{
	struct timeline *timeline = calls->state;

	for (size_t source = 0; source < timeline->cpus.count; source++)
		close_cpu_slice(calls, (uint16_t)source);
	timeline->cpus.count = 0;
}

static void end_stream(struct calls *calls)
{
	table_each(struct timeline_track, track, &((struct timeline *)calls->state)->tracks) {
		track->phase = 0;
		track->stopped_at = 0;
		track->stopped_by = NULL;
	}
}

static void start(struct calls *calls, const struct timeline_writer *writer)
{
	struct timeline timeline = {
		.writer = writer,
		.file = { .out = calls->out, .names = TABLE(struct timeline_name, name) },
		.tracks = TABLE(struct timeline_track, key),
		.least = calls->min_duration,
		.max_held = writer->max_events,
	};

	writer->start(&timeline.file);
	calls->state = xmemdup(&timeline, sizeof(timeline));
}

static void say_what_is_left_out(const struct calls *calls)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	const struct timeline *timeline = calls->state;
	uint64_t least = timeline->least, room = timeline->writer->max_events / INSTANTS_PART;
	size_t unit = 0;

	for (; calls->stream_weight == WEIGHT_TIME && least >= 1000 && unit < 3; unit++)
		least /= 1000;
	if (timeline->least)
		warn_user(
			"to fit a viewer, %" PRIu64 " calls shorter than %" PRIu64
			" %s are folded into their callers; cut the trace with cs-filter, or give "
			"--min-duration",
			timeline->folded_calls, least,
			calls->stream_weight == WEIGHT_TIME ? units[unit]
							    : weight_names[calls->stream_weight]);
	if (timeline->exceptions > room || timeline->gaps > room)
		warn_user("to fit a viewer, the last %" PRIu64 " exceptions and %" PRIu64
			  " gaps are left out; --min-duration keeps them",
			  subtract_saturating(timeline->exceptions, room),
			  subtract_saturating(timeline->gaps, room));
}

static void finish(struct calls *calls)
{
	struct timeline *timeline = calls->state;

	vec_each(event, &timeline->held)
		write_event(timeline, event);
	timeline->writer->finish(&timeline->file);
	if (!calls->has_min_duration)
		say_what_is_left_out(calls);
	table_each(struct timeline_name, name, &timeline->file.names)
		free(name->spelling);
	table_free(&timeline->file.names);
	vec_free(&timeline->file.packet);
	table_free(&timeline->tracks);
	names_free(&timeline->names);
	vec_free(&timeline->cpus);
	vec_free(&timeline->held);
	free(timeline);
}

static void start_trace_event(struct calls *calls)
{
	start(calls, &trace_event_writer);
}

static void start_perfetto(struct calls *calls)
{
	start(calls, &perfetto_writer);
}

const struct calls_format calls_timeline = {
	.is_timeline = true,
	.visitor = { { enter, leave }, ran, take_mark },
	.start = start_trace_event,
	.end_flow = end_flow,
	.end_stream = end_stream,
	.finish = finish,
};

const struct calls_format calls_perfetto = {
	.is_timeline = true,
	.visitor = { { enter, leave }, ran, take_mark },
	.start = start_perfetto,
	.end_flow = end_flow,
	.end_stream = end_stream,
	.finish = finish,
};
