#include "flow/share.h"

#include "etm/config.h"

/* Past these, the oldest flow goes on without waiting, and what follows it gets its share. */
#define MAX_HELD ((size_t)1 << 17)
#define MAX_HELD_STEPS ((size_t)1 << 22)

#define ETMCR_CYCLE_ACCURATE (1u << 12)

const char *const weight_names[] = { "instructions", "cycles", "time", NULL };

/* Some steps, or a mark. */
struct held_flow {
	struct share share;
	uint64_t stream_time;
	struct track track;
	uint32_t first_step, step_count;
	uint32_t earlier; /* how far back its source's one before it is held; 0 for none */
	bool awaits_cycles, awaits_time;
	struct mark mark;
};

struct shared_source {
	size_t latest;	       /* the index of its last held flow, plus one; or 0 */
	uint64_t undated;      /* held instructions that await cycles */
	uint64_t spare_cycles; /* that came with no instruction before them */
	uint64_t time;
	bool awaits_time, counts_cycles;
};

static bool counts_cycles(const struct source_record *source)
{
	if (source->protocol == PROTOCOL_ETM3 || source->protocol == PROTOCOL_PTM)
		return source->config & ETMCR_CYCLE_ACCURATE;
	return source->config & TRCCONFIGR_CYCLES;
}

bool weight_is_known(const struct catalog *catalog, enum weight weight)
{
	if (weight == WEIGHT_TIME)
		return catalog->timebase.timebase == TIMEBASE_TRACE ||
		       catalog->timebase.timebase == TIMEBASE_PERF;
	vec_each(source, &catalog->sources)
		if (counts_cycles(source))
			return true;
	return weight == WEIGHT_INSTRUCTIONS;
}

struct error *weight_check(const struct catalog *catalog, enum weight weight)
{
	if (weight_is_known(catalog, weight))
		return NULL;
	return error_new("the trace has no %s; record it with perf record -e cs_etm/%s/",
			 weight == WEIGHT_TIME ? "timestamps" : "cycle counts",
			 weight == WEIGHT_TIME ? "timestamp" : "cycacc");
}

static struct held_flow *latest_of(const struct sharer *sharer, const struct shared_source *source)
{
	return source->latest > sharer->first_held ? &sharer->held.items[source->latest - 1] : NULL;
}

static struct held_flow *earlier_than(const struct sharer *sharer, struct held_flow *flow)
{
	size_t before = (size_t)(flow - sharer->held.items) - sharer->first_held;

	return flow->earlier && flow->earlier <= before ? flow - flow->earlier : NULL;
}

/* Both kinds of share are given out backwards, from what is left. */
static void share_cycles(struct sharer *sharer, struct shared_source *source, uint64_t cycles)
{
	uint64_t left = cycles + source->spare_cycles;

	source->counts_cycles = true;
	for (struct held_flow *flow = latest_of(sharer, source); flow && source->undated;
	     flow = earlier_than(sharer, flow)) {
		if (!flow->awaits_cycles)
			continue;

		uint64_t total = source->undated;

		source->undated -= flow->share.instructions;
		flow->share.cycles =
			source->undated ? left - share_of(left, source->undated, total) : left;
		flow->awaits_cycles = false;
		left -= flow->share.cycles;
	}
	source->spare_cycles = left;
}

/* Instructions whose cycles have not been counted yet are taken to cost one each. */
static uint64_t cost_of(const struct shared_source *source, const struct held_flow *flow)
{
	if (flow->awaits_cycles || !source->counts_cycles)
		return flow->share.instructions;
	return flow->share.cycles ?: !!flow->share.instructions;
}

static void share_time(struct sharer *sharer, struct shared_source *source, uint64_t until)
{
	struct held_flow *latest = latest_of(sharer, source), *flow;
	uint64_t left = subtract_saturating(until, source->time), cost = 0;

	for (flow = latest; flow && flow->awaits_time; flow = earlier_than(sharer, flow))
		cost += cost_of(source, flow);
	for (flow = latest; flow && flow->awaits_time; flow = earlier_than(sharer, flow)) {
		uint64_t total = cost;

		cost -= cost_of(source, flow);
		flow->share.duration = cost || !total ? left - share_of(left, cost, total) : left;
		left -= flow->share.duration;
		flow->share.time = source->time + left;
		flow->awaits_time = false;
	}
	source->awaits_time = false;
}

static struct held_flow *hold(struct sharer *sharer, const struct track *track,
			      uint64_t instructions, bool runs)
{
	struct shared_source *source = vec_at(&sharer->sources, track->source);
	const struct catalog *catalog = &sharer->reader.catalog;
	uint64_t time = sharer->reader.time;

	if (source->awaits_time && time != source->time)
		share_time(sharer, source, time);
	if (unlikely(!source->latest))
		source->counts_cycles |= counts_cycles(&catalog->sources.items[track->source]);
	source->time = time;
	source->awaits_time |= runs && !track->lead_in && weight_is_known(catalog, WEIGHT_TIME);

	struct held_flow *flow = vec_reserve(&sharer->held, 1);

	flow->share = (struct share){ .instructions = instructions, .time = time };
	flow->stream_time = time;
	flow->track = *track;
	flow->first_step = (uint32_t)sharer->steps.count;
	flow->step_count = 0;
	flow->earlier = source->latest ? (uint32_t)(sharer->held.count + 1 - source->latest) : 0;
	flow->awaits_cycles = source->counts_cycles && instructions && !track->lead_in;
	flow->awaits_time = source->awaits_time;
	source->undated += flow->awaits_cycles ? instructions : 0;
	source->latest = ++sharer->held.count;
	return flow;
}

static void hold_steps(void *self, const struct track *track, const uint32_t *steps, size_t count)
{
	struct sharer *sharer = self;
	const struct catalog *catalog = &sharer->reader.catalog;
	uint32_t *held = vec_reserve(&sharer->steps, count + FLOW_STEP_SLACK);
	uint64_t instructions = 0;

	for (size_t id = sharer->counts.count; id < catalog->blocks.count; id++)
		vec_push(&sharer->counts, catalog->blocks.items[id].count);
	for (size_t i = 0; i < count; i++) {
		held[i] = steps[i];
		instructions += sharer->counts.items[step_block(steps[i])];
	}
	hold(sharer, track, instructions, true)->step_count = (uint32_t)count;
	sharer->steps.count += count;
}

static void hold_mark(void *self, const struct track *track, const struct mark *mark)
{
	struct sharer *sharer = self;
	struct shared_source *source = vec_at(&sharer->sources, track->source);

	if (mark->kind == MARK_CYCLES) {
		if (!track->lead_in)
			share_cycles(sharer, source, mark->value);
		return;
	}
	hold(sharer, track, mark->kind == MARK_NO_PATH ? mark->value : 0, false)->mark = *mark;

	/* The time until flow starts again is not this flow's. */
	if (mark_breaks_flow(mark) || mark->kind == MARK_HANDOFF)
		share_time(sharer, source, source->time);
}

static inline void visit(const struct sharer *sharer, const struct flow_item *item)
{
	const struct flow_visitor *visitor = sharer->visitor;

	if (unlikely(item->track->lead_in) && !visitor->sees_lead_in)
		return;
	if (!item->mark && visitor->steps)
		visitor->steps(sharer->self, item->track, item->steps, item->count);
	else if (item->mark && visitor->mark)
		visitor->mark(sharer->self, item->track, item->mark);
}

static void pass_on(struct sharer *sharer, const struct held_flow *flow)
{
	struct flow_item item = { .track = &flow->track, .count = flow->step_count };

	if (unlikely(flow->awaits_cycles))
		sharer->sources.items[flow->track.source].undated -= flow->share.instructions;
	if (flow->step_count)
		item.steps = sharer->steps.items + flow->first_step;
	else
		item.mark = &flow->mark;
	sharer->now = flow->share;
	sharer->stream_time = flow->stream_time;
	visit(sharer, &item);
}

static void drop_passed(struct sharer *sharer)
{
	size_t passed = sharer->first_held;
	uint32_t steps = passed < sharer->held.count ? sharer->held.items[passed].first_step
						     : (uint32_t)sharer->steps.count;

	vec_remove(&sharer->held, 0, passed);
	vec_remove(&sharer->steps, 0, steps);
	vec_each(flow, &sharer->held)
		flow->first_step -= steps;
	vec_each(source, &sharer->sources)
		source->latest = subtract_saturating(source->latest, passed);
	sharer->first_held = 0;
}

static void release(struct sharer *sharer, bool all)
{
	for (; sharer->first_held < sharer->held.count; sharer->first_held++) {
		const struct held_flow *flow = &sharer->held.items[sharer->first_held];

		if ((flow->awaits_cycles || flow->awaits_time) && !all &&
		    sharer->held.count - sharer->first_held <= MAX_HELD &&
		    sharer->steps.count - flow->first_step <= MAX_HELD_STEPS)
			break;
		pass_on(sharer, flow);
	}
	if (2 * sharer->first_held > sharer->held.count || sharer->steps.count > 2 * MAX_HELD_STEPS)
		drop_passed(sharer);
}

static void release_before_reset(void *self)
{
	struct sharer *sharer = self;

	release(sharer, true);
	sharer->counts.count = 0;
	if (sharer->visitor->reset)
		sharer->visitor->reset(sharer->self);
}

void sharer_init(struct sharer *sharer, uint32_t stages, const struct flow_visitor *visitor,
		 void *self)
{
	static const struct flow_visitor holding = { true, hold_steps, hold_mark,
						     release_before_reset };

	*sharer = (struct sharer){ .visitor = visitor, .self = self };
	flow_reader_init(&sharer->reader, stages, &holding, sharer);
}

static struct error *pass_at_once(struct sharer *sharer, const struct frame *frame,
				  const struct record *record)
{
	const struct flow_visitor *visitor = sharer->visitor;

	if (frame->type == FRAME_RESET && visitor->reset)
		visitor->reset(sharer->self);
	TRY(flow_reader_add(&sharer->reader, frame, record));
	for (struct flow_item item; flow_next(&sharer->reader, &item);)
		visit(sharer, &item);
	return NULL;
}

struct error *sharer_add(struct sharer *sharer, const struct frame *frame,
			 const struct record *record)
{
	if (sharer->bypassed)
		return pass_at_once(sharer, frame, record);

	/* Held flow means the task as it is defined now. */
	if (frame->type == FRAME_TASK && record->task.id < sharer->reader.catalog.tasks.count)
		release(sharer, true);
	TRY(flow_read(&sharer->reader, frame, record));
	release(sharer, false);
	return NULL;
}

void sharer_finish(struct sharer *sharer)
{
	for (size_t id = 0; id < sharer->sources.count; id++)
		share_cycles(sharer, &sharer->sources.items[id], 0);
	release(sharer, true);
	for (size_t id = 0; id < sharer->sources.count; id++) {
		struct held_flow spare = {
			.share = { .cycles = sharer->sources.items[id].spare_cycles,
				   .time = sharer->reader.time },
			.track = sharer->reader.tracks.items[id],
			.mark = { .kind = MARK_CYCLES, .source = (uint16_t)id }
		};

		sharer->sources.items[id].spare_cycles = 0;
		spare.stream_time = sharer->reader.time;
		spare.track.lead_in = false;
		spare.mark.value = spare.share.cycles;
		if (spare.share.cycles)
			pass_on(sharer, &spare);
	}
}

void sharer_free(struct sharer *sharer)
{
	vec_free(&sharer->held);
	vec_free(&sharer->steps);
	vec_free(&sharer->counts);
	vec_free(&sharer->sources);
	flow_reader_free(&sharer->reader);
}
