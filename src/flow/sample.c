#include "flow/sample.h"

#include "stream/identity.h"

struct thread {
	uint64_t key;
	uint64_t program;
	uint64_t counted; /* instructions since its last sample */
	struct history history;
	uint16_t source;      /* where it last ran */
	uint64_t blind_spots; /* as of then */
};

/* A source's last instruction, and the branch from it that waits for a target. */
struct lane {
	unsigned flags; /* 0 while flow runs straight on; BRANCH_STARTS while it is stopped */
	struct place from;
	struct site kept; /* `from`, once a reset has taken its block */
	bool is_kept;
	bool muted; /* in a shard's lead-in */
	struct actor actor;
	size_t thread;
};

static struct lane *lane_of(struct sampler *sampler, uint16_t source)
{
	while (unlikely(sampler->lanes.count <= source))
		vec_push(&sampler->lanes,
			 (struct lane){ .flags = BRANCH_STARTS, .thread = SIZE_MAX });
	return &sampler->lanes.items[source];
}

static struct thread *thread_of(const struct sampler *sampler, const struct lane *lane)
{
	return (struct thread *)sampler->threads.entries + lane->thread;
}

static void forget_history(struct thread *thread)
{
	vec_free(&thread->history.ring);
}

static struct actor actor_of(const struct track *track)
{
	return (struct actor){ track->pid, track->tid, track->task, track->source, track->context };
}

/* From here on, the lane's samples belong to the thread that the track names. */
static void adopt(struct sampler *sampler, struct lane *lane, const struct track *track)
{
	struct actor actor = actor_of(track);
	uint64_t program = sampler->reader.catalog.tasks.items[actor.task].program;
	bool switched = lane->thread == SIZE_MAX || actor.tid != lane->actor.tid;

	if (switched) {
		uint64_t key = thread_key(actor.tid, actor.source);
		const struct thread *found = table_get(&sampler->threads, &key);

		lane->thread = (size_t)(found - (struct thread *)sampler->threads.entries);
	}

	struct thread *thread = thread_of(sampler, lane);

	if (thread->program != program || lane->flags == BRANCH_STARTS ||
	    (switched && thread->blind_spots != sampler->blind_spots))
		forget_history(thread);
	thread->program = program;
	thread->source = actor.source;
	thread->blind_spots = sampler->blind_spots;
	lane->actor = actor;
	lane->muted = track->lead_in;
}

static struct place origin(const struct lane *lane)
{
	return unlikely(lane->is_kept) ? (struct place){ .kept = &lane->kept } : lane->from;
}

static void set_origin(struct lane *lane, uint32_t block, uint32_t at, unsigned flags)
{
	lane->from = (struct place){ .block = block, .at = at };
	lane->is_kept = false;
	lane->flags = flags;
}

static void remember(struct sampler *sampler, const struct lane *lane, const struct block *to)
{
	const struct block *from = &sampler->reader.catalog.blocks.items[lane->from.block];
	struct history *history = &thread_of(sampler, lane)->history;
	size_t next = history->ring.count ? history->newest + 1 : 0;

	history->newest = next == sampler->client.itrace.history ? 0 : next;
	*vec_at(&history->ring, history->newest) = (struct past_branch){
		.from = lane->is_kept ? lane->kept.address : from->address + lane->from.at,
		.from_image = lane->is_kept ? lane->kept.image : from->image,
		.to = to->address,
		.to_image = to->image,
	};
}

static unsigned flags_on_arrival(unsigned flags, const struct block *to)
{
	return unlikely(flags == BRANCH_EXCEPTION_RETURN) && to->flags & BLOCK_AFTER_SYSCALL
		       ? BRANCH_SYSCALL_RETURN
		       : flags;
}

/* Completes the waiting branch. `target` is a block's ID, or 0 where the trace gives none. */
static inline void arrive(struct sampler *sampler, struct lane *lane, uint32_t target)
{
	const struct block *to = &sampler->reader.catalog.blocks.items[target];
	struct sample sample = { .kind = SAMPLE_BRANCH,
				 .flags = flags_on_arrival(lane->flags, to),
				 .actor = lane->actor,
				 .from = origin(lane),
				 .to.block = target };

	if (sampler->client.itrace.history && target && sample.flags <= BRANCH_KIND)
		remember(sampler, lane, to);
	if (sampler->wanted_kinds >> (sample.flags & BRANCH_KIND) & 1 && !lane->muted)
		sampler->client.sample(sampler->self, &sample);
}

/* The offset of the instruction that lies `count` after the one at `at`. */
static uint32_t advance(const struct catalog *catalog, const struct block *block, uint32_t at,
			uint64_t count)
{
	if (block->isa != ISA_T32 || !block_code(catalog, block))
		return at + (uint32_t)count * block_instruction_size(catalog, block, at);
	while (count--)
		at += block_instruction_size(catalog, block, at);
	return MIN(at, block->size - block->last_size); /* code and count can disagree */
}

static void sample_instructions(struct sampler *sampler, const struct lane *lane,
				struct thread *thread, uint32_t id)
{
	const struct catalog *catalog = &sampler->reader.catalog;
	const struct block *block = &catalog->blocks.items[id];
	uint64_t period = sampler->client.itrace.period;
	uint64_t skip = period - 1 - (thread->counted - block->count);
	struct sample sample = { .kind = SAMPLE_INSTRUCTION,
				 .actor = lane->actor,
				 .from.block = id,
				 .history = &thread->history,
				 .period = period };

	for (; thread->counted >= period; thread->counted -= period, skip = period) {
		sample.from.at = advance(catalog, block, sample.from.at, skip);
		sampler->client.sample(sampler->self, &sample);
	}
}

void sampler_end_period(struct sampler *sampler, uint16_t source)
{
	const struct lane *lane = lane_of(sampler, source);

	if (lane->flags & BRANCH_STARTS || lane->muted)
		return;

	struct thread *thread = thread_of(sampler, lane);
	struct sample sample = { .kind = SAMPLE_INSTRUCTION,
				 .actor = lane->actor,
				 .from = origin(lane),
				 .history = &thread->history,
				 .period = thread->counted };

	if (sample.period)
		sampler->client.sample(sampler->self, &sample);
	thread->counted = 0;
}

static void sample_block(struct sampler *sampler, const struct lane *lane, uint32_t id)
{
	const struct sample_client *client = &sampler->client;
	struct thread *thread = thread_of(sampler, lane);

	if (client->ranges)
		client->sample(sampler->self, &(struct sample){ .kind = SAMPLE_RANGE,
								.actor = lane->actor,
								.from.block = id });
	if (!client->itrace.period)
		return;
	thread->counted += sampler->reader.catalog.blocks.items[id].count;
	if (thread->counted >= client->itrace.period)
		sample_instructions(sampler, lane, thread, id);
}

static unsigned branch_kind_of(const struct block *block)
{
	static const uint8_t kinds[BLOCK_KIND_COUNT][2] = {
		[BLOCK_PLAIN] = { BRANCH_JUMP, BRANCH_JUMP },
		[BLOCK_JUMP] = { BRANCH_JUMP, BRANCH_CONDITIONAL },
		[BLOCK_CALL] = { BRANCH_CALL, BRANCH_CALL },
		[BLOCK_INDIRECT_JUMP] = { BRANCH_JUMP, BRANCH_CONDITIONAL },
		[BLOCK_INDIRECT_CALL] = { BRANCH_CALL, BRANCH_CALL },
		[BLOCK_RETURN] = { BRANCH_RETURN, BRANCH_RETURN },
		[BLOCK_EXCEPTION_RETURN] = { BRANCH_EXCEPTION_RETURN, BRANCH_EXCEPTION_RETURN },
	};

	return kinds[block->kind][block->flags & BLOCK_CONDITIONAL];
}

/* A branch belongs to the thread that it leaves, but a start to the one that it enters. */
static void enter(struct sampler *sampler, struct lane *lane, const struct track *track,
		  uint32_t target)
{
	if (lane->flags == BRANCH_STARTS)
		adopt(sampler, lane, track);
	lane->muted = track->lead_in;
	if (lane->flags)
		arrive(sampler, lane, target);
	lane->flags = 0;
	adopt(sampler, lane, track);
}

/* Waits at the end of a step for what comes next. */
static void leave(const struct sampler *sampler, struct lane *lane, uint32_t step)
{
	const struct block *block = &sampler->reader.catalog.blocks.items[step_block(step)];

	set_origin(lane, step_block(step), block->size - block->last_size,
		   step_taken(step) * branch_kind_of(block));
}

static void take_steps(void *self, const struct track *track, const uint32_t *steps, size_t count)
{
	struct sampler *sampler = self;
	const struct sample_client *client = &sampler->client;
	struct lane *lane = lane_of(sampler, track->source);
	bool samples_blocks = (client->ranges || client->itrace.period) && !track->lead_in;

	for (size_t i = 0; i < count; i++) {
		uint32_t id = step_block(steps[i]);

		if (client->observer)
			client->observer->steps(sampler->self, track, &steps[i], 1);
		if (i == 0)
			enter(sampler, lane, track, id);
		else if (lane->flags)
			arrive(sampler, lane, id);
		if (samples_blocks)
			sample_block(sampler, lane, id);
		leave(sampler, lane, steps[i]);
	}
}

/* Those of `count` steps that the next step completes. Whether one was taken cannot be predicted,
 * so each is stored, and counted only if it is wanted. */
static size_t gather_branches(const struct sampler *sampler, const uint32_t *steps, size_t count,
			      struct branch *branches)
{
	const struct block *blocks = sampler->reader.catalog.blocks.items;
	unsigned wanted_kinds = sampler->wanted_kinds;
	size_t gathered = 0;

	for (size_t i = 0; i < count; i++) {
		uint32_t from = step_block(steps[i]), to = step_block(steps[i + 1]);
		unsigned flags = flags_on_arrival(branch_kind_of(&blocks[from]), &blocks[to]);

		branches[gathered] =
			(struct branch){ from, blocks[from].size - blocks[from].last_size, to,
					 flags };
		gathered += step_taken(steps[i]) & wanted_kinds >> flags;
	}
	return gathered;
}

/* take_steps(), for a client that takes branches in bulk and nothing else. */
static void take_branches(void *self, const struct track *track, const uint32_t *steps,
			  size_t count)
{
	struct sampler *sampler = self;
	struct lane *lane = lane_of(sampler, track->source);
	struct branch branches[128];

	enter(sampler, lane, track, step_block(steps[0]));
	for (size_t first = 0; first < count - 1 && !lane->muted; first += ARRAY_SIZE(branches)) {
		size_t taken = MIN(count - 1 - first, ARRAY_SIZE(branches));

		sampler->client.branches(sampler->self, &lane->actor, branches,
					 gather_branches(sampler, steps + first, taken, branches));
	}
	leave(sampler, lane, steps[count - 1]);
}

/* A system call comes from its SVC, and any other exception from where it will return. */
static void take_exception(struct sampler *sampler, struct lane *lane, const struct track *track,
			   const struct mark *mark)
{
	static const uint8_t kinds[] = { [EXCEPTION_SYSCALL] = BRANCH_SYSCALL,
					 [EXCEPTION_INTERRUPT] = BRANCH_INTERRUPT,
					 [EXCEPTION_FAULT] = BRANCH_FAULT };
	uint32_t location = (uint32_t)mark->value;
	unsigned kind = kinds[mark->detail];

	if (lane->flags == BRANCH_STARTS && !location) {
		adopt(sampler, lane, track);
		lane->flags |= kind;
	} else if (!lane->flags && (kind == BRANCH_SYSCALL || !location)) {
		lane->flags = kind;
	} else {
		enter(sampler, lane, track, location);
		set_origin(lane, location, 0, kind);
	}
}

static void halt(struct sampler *sampler, struct lane *lane)
{
	/* The thread may be running on another CPU by now. */
	if (lane->thread != SIZE_MAX && thread_of(sampler, lane)->source == lane->actor.source)
		forget_history(thread_of(sampler, lane));
	set_origin(lane, 0, 0, BRANCH_STARTS);
}

/* `location` is an address that the flow reached but could not be followed from, or 0. */
static void stop(struct sampler *sampler, struct lane *lane, const struct track *track,
		 uint32_t location)
{
	if (lane->flags == BRANCH_STARTS) {
		if (!location)
			return;
		adopt(sampler, lane, track);
	}
	lane->flags |= BRANCH_STOPS;
	lane->muted = track->lead_in;
	arrive(sampler, lane, location);
	halt(sampler, lane);
}

static void take_gap(struct sampler *sampler, struct lane *lane, const struct track *track,
		     const struct mark *mark)
{
	struct sample sample = { .kind = SAMPLE_GAP,
				 .flags = mark->detail,
				 .actor = actor_of(track),
				 .from.block = (uint32_t)mark->value };

	stop(sampler, lane, track, sample.from.block);
	sampler->blind_spots += mark->detail != GAP_UNREADABLE;
	if (sampler->client.itrace.gaps && !track->lead_in)
		sampler->client.sample(sampler->self, &sample);
}

static bool is_instruction_branch(unsigned flags)
{
	return (flags >= BRANCH_JUMP && flags <= BRANCH_CALL) || flags == BRANCH_RETURN;
}

static void take_mark(void *self, const struct track *track, const struct mark *mark)
{
	struct sampler *sampler = self;
	struct lane *lane = lane_of(sampler, track->source);

	if (sampler->client.observer)
		sampler->client.observer->mark(sampler->self, track, mark);
	if (mark->kind == MARK_EXCEPTION)
		take_exception(sampler, lane, track, mark);
	else if (mark->kind == MARK_EXCEPTION_RETURN && is_instruction_branch(lane->flags))
		lane->flags = BRANCH_EXCEPTION_RETURN;
	else if (mark->kind == MARK_GAP)
		take_gap(sampler, lane, track, mark);
	else if (mark->kind == MARK_HANDOFF)
		halt(sampler, lane);
	else if (mark_breaks_flow(mark) ||
		 (mark->kind == MARK_TRANSACTION && mark->detail == TRANSACTION_FAIL))
		stop(sampler, lane, track, 0);
}

static void keep_origins(void *self)
{
	struct sampler *sampler = self;

	vec_each(lane, &sampler->lanes) {
		lane->kept = place_site(&sampler->reader.catalog, origin(lane));
		lane->is_kept = true;
		lane->from = (struct place){ 0 };
	}
	if (sampler->client.observer)
		sampler->client.observer->reset(sampler->self);
}

/* A bit for each kind of branch. */
static unsigned wanted_kinds(const struct itrace *itrace)
{
	unsigned calls =
		1 << BRANCH_CALL | 1 << BRANCH_SYSCALL | 1 << BRANCH_FAULT | 1 << BRANCH_INTERRUPT;
	unsigned returns =
		1 << BRANCH_RETURN | 1 << BRANCH_SYSCALL_RETURN | 1 << BRANCH_EXCEPTION_RETURN;

	if (itrace->calls || itrace->returns)
		return (itrace->calls ? calls : 0) | (itrace->returns ? returns : 0);
	return itrace->branches ? ~0u : 0;
}

void sampler_init(struct sampler *sampler, uint32_t stages, const struct sample_client *client,
		  void *self)
{
	static const struct flow_visitor visitors[] = {
		{ .sees_lead_in = true,
		  .steps = take_steps,
		  .mark = take_mark,
		  .reset = keep_origins },
		{ .sees_lead_in = true,
		  .steps = take_branches,
		  .mark = take_mark,
		  .reset = keep_origins },
	};
	bool in_bulk =
		client->branches && !client->ranges && !client->itrace.period && !client->observer;

	*sampler = (struct sampler){ .client = *client,
				     .self = self,
				     .wanted_kinds = wanted_kinds(&client->itrace),
				     .threads = TABLE(struct thread, key) };
	flow_reader_init(&sampler->reader, stages, &visitors[in_bulk], sampler);
}

void sampler_finish(struct sampler *sampler)
{
	for (size_t i = 0; i < sampler->lanes.count; i++)
		stop(sampler, &sampler->lanes.items[i], &sampler->reader.tracks.items[i], 0);
}

void sampler_free(struct sampler *sampler)
{
	table_each(struct thread, thread, &sampler->threads)
		forget_history(thread);
	table_free(&sampler->threads);
	vec_free(&sampler->lanes);
	flow_reader_free(&sampler->reader);
}
