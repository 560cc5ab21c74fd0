#include "decode/jobs.h"

/* Less trace than this is not worth a thread's waking. */
#define MIN_JOB_SIZE (32 * KIB)

/* perf asks for a sync every 4 KiB. */
#define MAX_WARM_UP (8 * KIB)

/* Any lane or trail may have held a whole batch, so only so much of them is kept for the next. */
#define MAX_IDLE_LANES 32
#define MAX_IDLE_TRAILS (64 * MIB)

struct slot {
	struct portion portion;
	struct trail_length end; /* of its flow, in its job's trail */
};

struct lane {
	VEC(struct slot) slots;
	size_t size;
	size_t job, next; /* while the flow is written */
};

struct job {
	struct source *source;
	struct slot *first, *end;
	struct trail trail;
	struct trail_length written;

	/* After a cut. */
	struct decoder *spare;
	uint32_t sync;
	struct engine warmed; /* a shallow copy, only to compare */
};

struct round {
	struct jobs *jobs;
	struct workshop *shop;
	const struct batch *batch;
};

void jobs_free(struct jobs *jobs)
{
	vec_each(lane, &jobs->lanes)
		vec_free(&lane->slots);
	vec_each(job, &jobs->jobs)
		trail_free(&job->trail);
	vec_free(&jobs->lanes);
	vec_free(&jobs->busy);
	vec_free(&jobs->jobs);
}

static void deal(struct jobs *jobs, const struct batch *batch)
{
	for (uint32_t i = batch->first; i < batch->end; i++) {
		struct portion portion = batch_portion(batch, i);
		struct lane *lane = vec_at(&jobs->lanes, portion.run->source);

		if (!lane->slots.count)
			vec_push(&jobs->busy, portion.run->source);
		vec_push(&lane->slots, (struct slot){ .portion = portion });
		lane->size += portion.end - portion.start;
	}
}

/* Finds the last clean sync that the portion's run has shortly before it. */
static bool find_cut(const struct source *source, const struct portion *portion, uint32_t *sync)
{
	const struct etm4_grammar *grammar = &source->decoder->engine.cached.grammar;
	bool found = false;

	for (size_t at = subtract_saturating(portion->start, MAX_WARM_UP);; at += ETM4_SYNC_SIZE) {
		at += etm4_find_sync(portion->bytes + at, portion->start - at);
		if (at == portion->start)
			return found;
		if (etm4_clean_sync(grammar, portion->bytes + at, portion->start - at)) {
			*sync = (uint32_t)at;
			found = true;
		}
	}
}

static struct job *add_job(struct jobs *jobs, struct source *source, struct slot *first,
			   struct slot *end)
{
	struct job *job = vec_at(&jobs->jobs, jobs->job_count++);

	job->source = source;
	job->first = first;
	job->end = end;
	job->spare = NULL;
	job->written = (struct trail_length){ 0 };
	return job;
}

static void plan_lane(struct jobs *jobs, struct source *source, struct lane *lane, size_t job_size)
{
	struct slot *end = lane->slots.items + lane->slots.count;
	struct job *job = add_job(jobs, source, lane->slots.items, end);
	size_t parts = (lane->size + job_size / 2) / job_size, passed = 0;
	uint32_t sync;

	lane->job = jobs->job_count - 1;
	lane->next = 0;
	if (parts < 2 || source->auditor || !decoder_can_split(source->decoder))
		return;
	for (size_t i = 0, cut = lane->size / parts;
	     i < lane->slots.count && cut + MIN_JOB_SIZE / 2 < lane->size; i++) {
		struct slot *slot = &lane->slots.items[i];

		if (passed >= cut && find_cut(source, &slot->portion, &sync)) {
			job->end = slot;
			job = add_job(jobs, source, slot, end);
			job->spare = decoder_spare(source->decoder);
			job->sync = sync;
			cut = passed + lane->size / parts;
		} else if (passed >= cut) {
			cut = passed + MAX_WARM_UP / 2;
		}
		passed += slot->portion.end - slot->portion.start;
	}
}

static void decode_slots(struct job *job, struct source *source, const struct workplace *place)
{
	trail_truncate(&job->trail, (struct trail_length){ 0 });
	source_move(source, place);
	for (struct slot *slot = job->first; slot < job->end; slot++) {
		source_take(source, &slot->portion);
		slot->end = trail_length(&job->trail);
	}
	(void)vec_reserve(&job->trail.steps, FLOW_STEP_SLACK);
}

static void do_job(void *self, size_t index, unsigned worker)
{
	const struct round *round = self;
	struct job *job = &round->jobs->jobs.items[index];
	struct workplace place =
		workshop_place(round->shop, worker, &job->trail, round->batch->moment);

	if (!job->spare) {
		decode_slots(job, job->source, &place);
		return;
	}
	engine_move(&job->spare->engine, &place);
	decoder_warm_up(job->spare, &job->first->portion, job->sync);
	job->warmed = job->spare->engine;
	decode_slots(job, &(struct source){ .decoder = job->spare }, &place);
}

/* The source's decoder has reached the cut. */
static void settle(struct round *round, size_t index)
{
	struct job *job = &round->jobs->jobs.items[index];
	struct decoder *before = job->source->decoder, *spare = job->spare;

	job->spare = NULL;
	if (engines_agree(&before->engine, &job->warmed)) {
		spare->engine.bytes.all += before->engine.bytes.all;
		spare->engine.bytes.slow += before->engine.bytes.slow;
		job->source->decoder = spare;
		decoder_free(before);
	} else {
		decoder_free(spare);
		do_job(round, index, 0);
	}
}

static void weave(struct jobs *jobs, struct workshop *shop, const struct batch *batch)
{
	for (uint32_t i = batch->first; i < batch->end; i++) {
		uint16_t source = batch->trace->runs[batch->trace->pieces[i].run].source;
		struct lane *lane = &jobs->lanes.items[source];
		const struct slot *slot = &lane->slots.items[lane->next++];

		lane->job += slot == jobs->jobs.items[lane->job].end;

		struct job *job = &jobs->jobs.items[lane->job];

		workshop_write(shop, source, batch_time(batch, i), &job->trail, job->written,
			       slot->end);
		job->written = slot->end;
	}
}

static void clear(struct jobs *jobs)
{
	size_t room = 0;

	vec_each(id, &jobs->busy) {
		struct lane *lane = &jobs->lanes.items[*id];

		lane->slots.count = lane->size = 0;
		if (*id >= MAX_IDLE_LANES)
			vec_free(&lane->slots);
	}
	vec_each(job, &jobs->jobs)
		if ((room += trail_room(&job->trail)) > MAX_IDLE_TRAILS)
			trail_free(&job->trail);
	jobs->busy.count = jobs->job_count = 0;
}

void jobs_decode(struct jobs *jobs, struct workshop *shop, const struct batch *batch)
{
	struct round round = { jobs, shop, batch };
	size_t job_size = MAX(batch->size / shop->pool.size, MIN_JOB_SIZE);

	deal(jobs, batch);
	vec_each(id, &jobs->busy)
		plan_lane(jobs, shop->sources.items[*id], &jobs->lanes.items[*id], job_size);
	if (batch->size >= MIN_JOB_SIZE)
		pool_run(&shop->pool, jobs->job_count, do_job, &round);
	for (size_t i = 0; i < jobs->job_count; i++) {
		if (batch->size < MIN_JOB_SIZE)
			do_job(&round, i, 0);
		else if (jobs->jobs.items[i].spare)
			settle(&round, i);
	}
	dictionary_write(&shop->dictionary, &shop->writer);
	weave(jobs, shop, batch);
	clear(jobs);
}
