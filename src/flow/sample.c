#include "flow/sample.h"

#define EVERY_KIND UINT32_MAX

struct sampled_thread {
	uint64_t program;
	uint64_t counted; /* instructions since its last sample */
	struct history history;
	uint16_t source; /* where it last ran */
	uint64_t losses; /* the sampler's, as of then */
};

struct sampled_source {
	struct pending_branch pending;
	bool muted; /* in a shard's lead-in */
	struct actor actor;
	struct sampled_thread *thread;
};

static struct sampled_source *source_of(struct sampler *sampler, uint16_t id)
{
	while (unlikely(sampler->sources.count <= id))
		vec_push(&sampler->sources, (struct sampled_source){ .pending = PENDING_STOPPED });
	return &sampler->sources.items[id];
}

static struct actor actor_of(const struct track *track)
{
	return (struct actor){ track->pid, track->tid, track->task, track->source, track->context };
}

/* From here on, the source's samples belong to the thread that the track names. */
static void adopt(struct sampler *sampler, struct sampled_source *source, const struct track *track,
		  bool starts)
{
	struct sampled_thread *thread =
		thread_table_get(&sampler->threads, track->tid, track->source);
	uint64_t program = sampler->reader.catalog.tasks.items[track->task].program;

	if (starts || thread->program != program ||
	    (thread != source->thread && thread->losses != sampler->losses))
		vec_free(&thread->history.ring);
	thread->program = program;
	thread->source = track->source;
	thread->losses = sampler->losses;
	source->thread = thread;
	source->actor = actor_of(track);
}

static void remember(const struct sampler *sampler, struct history *history, struct place origin,
		     const struct block *to)
{
	const struct block *from = place_block(&sampler->reader.catalog, origin);
	size_t next = history->ring.count ? history->newest + 1 : 0;

	history->newest = next == sampler->client.itrace.history ? 0 : next;
	*vec_at(&history->ring, history->newest) = (struct past_branch){
		.from = from->address + origin.at,
		.to = to->address,
		.from_offset = from->offset + origin.at,
		.to_offset = to->offset,
		.from_image = from->image,
		.to_image = to->image,
		.from_symbol = from->last.symbol,
		.to_symbol = to->first.symbol,
	};
}

static inline void sample_branch(struct sampler *sampler, const struct sampled_source *source,
				 struct completed_branch branch)
{
	const struct block *to = &sampler->reader.catalog.blocks.items[branch.to];
	struct sample sample = { .kind = SAMPLE_BRANCH,
				 .flags = branch_flags_at(branch.flags, to),
				 .actor = source->actor,
				 .from = branch.from,
				 .to.block = branch.to };

	if (sampler->client.itrace.history && branch.to &&
	    !(sample.flags & (BRANCH_STARTS | BRANCH_STOPS)))
		remember(sampler, &source->thread->history, branch.from, to);
	if (sampler->wanted_kinds >> (sample.flags & BRANCH_KIND) & 1 && !source->muted)
		sampler->client.sample(sampler->self, &sample);
}

static inline void arrive(struct sampler *sampler, const struct sampled_source *source, uint32_t to)
{
	if (source->pending.flags)
		sample_branch(sampler, source,
			      (struct completed_branch){ source->pending.flags,
							 source->pending.from, to });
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

static void sample_instructions(struct sampler *sampler, const struct sampled_source *source,
				struct sampled_thread *thread, uint32_t id)
{
	const struct catalog *catalog = &sampler->reader.catalog;
	const struct block *block = &catalog->blocks.items[id];
	uint64_t period = sampler->client.itrace.period;
	uint64_t skip = period - 1 - (thread->counted - block->count);
	struct sample sample = { .kind = SAMPLE_INSTRUCTION,
				 .actor = source->actor,
				 .from.block = id,
				 .history = &thread->history,
				 .period = period };

	for (; thread->counted >= period; thread->counted -= period, skip = period) {
		sample.from.at = advance(catalog, block, sample.from.at, skip);
		sampler->client.sample(sampler->self, &sample);
	}
}

void sampler_end_period(struct sampler *sampler, uint16_t source_id)
{
	const struct sampled_source *source = source_of(sampler, source_id);

	if (source->pending.flags & BRANCH_STARTS || source->muted)
		return;

	struct sampled_thread *thread = source->thread;
	struct sample sample = { .kind = SAMPLE_INSTRUCTION,
				 .actor = source->actor,
				 .from = source->pending.from,
				 .history = &thread->history,
				 .period = thread->counted };

	if (sample.period)
		sampler->client.sample(sampler->self, &sample);
	thread->counted = 0;
}

static void sample_block(struct sampler *sampler, const struct sampled_source *source, uint32_t id)
{
	const struct sample_client *client = &sampler->client;
	struct sampled_thread *thread = source->thread;

	if (client->ranges)
		client->sample(sampler->self, &(struct sample){ .kind = SAMPLE_RANGE,
								.actor = source->actor,
								.from.block = id });
	if (!client->itrace.period)
		return;
	thread->counted += sampler->reader.catalog.blocks.items[id].count;
	if (thread->counted >= client->itrace.period)
		sample_instructions(sampler, source, thread, id);
}

/* A branch belongs to the thread that it leaves, but a start to the one that it enters. */
static void enter(struct sampler *sampler, struct sampled_source *source, const struct track *track,
		  uint32_t target)
{
	source->muted = track->lead_in;
	if (source->pending.flags == BRANCH_STARTS)
		adopt(sampler, source, track, true);
	arrive(sampler, source, target);
	adopt(sampler, source, track, false);
}

static void take_steps(void *self, const struct track *track, const uint32_t *steps, size_t count)
{
	struct sampler *sampler = self;
	const struct sample_client *client = &sampler->client;
	struct sampled_source *source = source_of(sampler, track->source);
	bool samples_blocks = (client->ranges || client->itrace.period) && !track->lead_in;

	for (size_t i = 0; i < count; i++) {
		uint32_t id = step_block(steps[i]);

		if (client->observer)
			client->observer->steps(sampler->self, track, &steps[i], 1);
		if (i == 0)
			enter(sampler, source, track, id);
		else
			arrive(sampler, source, id);
		if (samples_blocks)
			sample_block(sampler, source, id);
		pending_leave(&source->pending, &sampler->reader.catalog, steps[i]);
	}
}

/*
 * Those of `count` steps that the next step completes. Whether one was taken cannot be predicted,
 * so each is stored, and counted only if it is wanted.
 */
static size_t gather_branches(const struct sampler *sampler, const uint32_t *steps, size_t count,
			      struct branch *branches)
{
	size_t taken = 0, wanted = 0;

	for (size_t i = 0; i < count; i++) {
		branches[taken].from = step_block(steps[i]);
		branches[taken].to = step_block(steps[i + 1]);
		taken += step_taken(steps[i]);
	}
	if (sampler->wanted_kinds == EVERY_KIND)
		return taken;
	for (size_t i = 0; i < taken; i++) {
		unsigned kind = branch_flags(&sampler->reader.catalog, branches[i]) & BRANCH_KIND;

		branches[wanted] = branches[i];
		wanted += sampler->wanted_kinds >> kind & 1;
	}
	return wanted;
}

/* take_steps(), for a client that takes branches in bulk and nothing else. */
static void take_branches(void *self, const struct track *track, const uint32_t *steps,
			  size_t count)
{
	struct sampler *sampler = self;
	struct sampled_source *source = source_of(sampler, track->source);
	struct branch branches[256];

	enter(sampler, source, track, step_block(steps[0]));
	for (size_t first = 0; first < count - 1 && !source->muted; first += ARRAY_SIZE(branches)) {
		size_t taken = MIN(count - 1 - first, ARRAY_SIZE(branches));

		sampler->client.branches(sampler->self, &source->actor, branches,
					 gather_branches(sampler, steps + first, taken, branches));
	}
	pending_leave(&source->pending, &sampler->reader.catalog, steps[count - 1]);
}

static void follow_mark(struct sampler *sampler, const struct track *track, const struct mark *mark)
{
	struct sampled_source *source = source_of(sampler, track->source);
	bool was_stopped = source->pending.flags == BRANCH_STARTS;
	struct completed_branch done;
	bool completes = pending_take_mark(&source->pending, mark, &done);

	if (was_stopped && (completes || mark->kind == MARK_EXCEPTION))
		adopt(sampler, source, track, true);
	source->muted = track->lead_in;
	if (completes)
		sample_branch(sampler, source, done);
	if (mark->kind == MARK_EXCEPTION && mark->value)
		adopt(sampler, source, track, false);

	/* The thread may be running on another CPU by now. */
	if (!was_stopped && source->pending.flags == BRANCH_STARTS &&
	    source->thread->source == track->source)
		vec_free(&source->thread->history.ring);
}

static void take_mark(void *self, const struct track *track, const struct mark *mark)
{
	struct sampler *sampler = self;

	if (sampler->client.observer)
		sampler->client.observer->mark(sampler->self, track, mark);
	if (mark->kind == MARK_CYCLES)
		return;
	follow_mark(sampler, track, mark);
	if (mark->kind != MARK_GAP)
		return;
	sampler->losses += mark->detail != GAP_UNREADABLE;
	if (sampler->client.itrace.gaps && !track->lead_in)
		sampler->client.sample(sampler->self,
				       &(struct sample){ .kind = SAMPLE_GAP,
							 .flags = mark->detail,
							 .actor = actor_of(track),
							 .from.block = (uint32_t)mark->value });
}

static void keep_origins(void *self)
{
	struct sampler *sampler = self;

	kept_places_begin(&sampler->kept);
	vec_each(source, &sampler->sources)
		place_keep(&sampler->kept, &sampler->reader.catalog, &source->pending.from);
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
	return itrace->branches ? EVERY_KIND : 0;
}

void sampler_init(struct sampler *sampler, uint32_t stages, const struct sample_client *client,
		  void *self)
{
	static const struct flow_visitor visitors[] = {
		{ true, take_steps, take_mark, keep_origins },
		{ true, take_branches, take_mark, keep_origins },
	};
	bool in_bulk =
		client->branches && !client->ranges && !client->itrace.period && !client->observer;

	*sampler = (struct sampler){ .client = *client,
				     .self = self,
				     .wanted_kinds = wanted_kinds(&client->itrace),
				     .threads = THREAD_TABLE(struct sampled_thread) };
	flow_reader_init(&sampler->reader, stages, &visitors[in_bulk], sampler);
}

void sampler_finish(struct sampler *sampler)
{
	for (size_t i = 0; i < sampler->sources.count; i++)
		follow_mark(sampler, &sampler->reader.tracks.items[i],
			    &(struct mark){ .kind = MARK_PAUSE });
}

void sampler_free(struct sampler *sampler)
{
	thread_table_each(struct sampled_thread, thread, &sampler->threads)
		vec_free(&thread->history.ring);
	thread_table_free(&sampler->threads);
	kept_places_free(&sampler->kept);
	vec_free(&sampler->sources);
	flow_reader_free(&sampler->reader);
}
