#include "decode/schedule/jobs.h"

/* Less trace than this is not worth a thread's waking. */
#define MIN_JOB_SIZE (32 * KIB)

/* perf asks for a sync every 4 KiB. */
#define MAX_WARM_UP (8 * KIB)

/* A lane is cut only between portions. */
#define PORTION_SIZE (2 * KIB)

/* Any lane or trail may have held a whole batch, so only so much of them is kept for the next. */
#define MAX_IDLE_LANES 32
#define MAX_IDLE_TRAILS (64 * MIB)

struct lane {
	VEC(struct portion) portions;
	VEC(struct piece_end) piece_ends;
	struct portion *open; /* the last, while it can grow */

	/* While the flow is written. */
	struct job *job;
	const struct piece_end *next;
};

struct job {
	struct source *source;
	struct portion *first, *end;
	const struct piece_end *end_of_stops;
	struct flow_buffer buffer;
	struct flow_buffer_length written;

	/* After a cut. */
	struct decoder *spare;
	uint32_t sync;
	struct engine warmed; /* a shallow copy, only to compare */
};

struct round {
	struct jobs *jobs;
	struct decode_context *context;
	const struct batch *batch;
};

static void free_lane(struct lane *lane)
{
	vec_free(&lane->portions);
	vec_free(&lane->piece_ends);
}

void jobs_free(struct jobs *jobs)
{
	vec_each(lane, &jobs->lanes)
		free_lane(lane);
	vec_each(job, &jobs->jobs)
		flow_buffer_free(&job->buffer);
	vec_free(&jobs->lanes);
	vec_free(&jobs->busy);
	vec_free(&jobs->jobs);
}

static void deal(struct jobs *jobs, const struct batch *batch)
{
	for (uint32_t i = batch->first; i < batch->end; i++) {
		uint16_t source = batch_source(batch, i);
		struct lane *lane = vec_at(&jobs->lanes, source);

		if (unlikely(!lane->open)) {
			if (!lane->portions.count)
				vec_push(&jobs->busy, source);
			vec_push(&lane->portions, batch_portion(batch, i));
			lane->open = vec_last(&lane->portions);
		}

		struct portion *portion = lane->open;

		vec_reserve(&lane->piece_ends, 1)->end = batch_add_piece(batch, i, portion);
		lane->piece_ends.count++;
		if (portion->pauses || portion->closes ||
		    portion->end - portion->start >= PORTION_SIZE)
			lane->open = NULL;
	}
}

/* Once the lane's stops no longer move. Returns its size. */
static size_t share_out_stops(struct lane *lane)
{
	struct piece_end *stop = lane->piece_ends.items;
	size_t size = 0;

	vec_each(portion, &lane->portions) {
		portion->piece_ends = stop;
		stop += portion->piece_count;
		size += portion->end - portion->start;
	}
	return size;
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

static struct job *add_job(struct jobs *jobs, struct source *source, struct lane *lane,
			   struct portion *first)
{
	struct job *job = vec_at(&jobs->jobs, jobs->job_count++);

	job->source = source;
	job->first = first;
	job->end = lane->portions.items + lane->portions.count;
	job->end_of_stops = lane->piece_ends.items + lane->piece_ends.count;
	job->spare = NULL;
	job->written = (struct flow_buffer_length){ 0 };
	return job;
}

static void plan_lane(struct jobs *jobs, struct source *source, struct lane *lane, size_t job_size)
{
	struct job *job = add_job(jobs, source, lane, lane->portions.items);
	size_t size = share_out_stops(lane), parts = (size + job_size / 2) / job_size, passed = 0;
	uint32_t sync;

	if (parts < 2 || source->auditor || !decoder_can_split(source->decoder))
		return;
	for (size_t i = 0, cut = size / parts;
	     i < lane->portions.count && cut + MIN_JOB_SIZE / 2 < size; i++) {
		struct portion *portion = &lane->portions.items[i];

		if (passed >= cut && find_cut(source, portion, &sync)) {
			job->end = portion;
			job->end_of_stops = portion->piece_ends;
			job = add_job(jobs, source, lane, portion);
			job->spare = decoder_spare(source->decoder);
			job->sync = sync;
			cut = passed + size / parts;
		} else if (passed >= cut) {
			cut = passed + MAX_WARM_UP / 2;
		}
		passed += portion->end - portion->start;
	}
}

static void decode_portions(struct job *job, struct source *source,
			    const struct worker_context *place)
{
	flow_buffer_truncate(&job->buffer, (struct flow_buffer_length){ 0 });
	source_move(source, place);
	for (const struct portion *portion = job->first; portion < job->end; portion++)
		source_take(source, portion);
	(void)vec_reserve(&job->buffer.steps, FLOW_STEP_SLACK);
}

static void do_job(void *self, size_t index, unsigned worker)
{
	const struct round *round = self;
	struct job *job = &round->jobs->jobs.items[index];
	struct worker_context place =
		decode_context_worker(round->context, worker, &job->buffer, round->batch->bounds);

	if (!job->spare) {
		decode_portions(job, job->source, &place);
		return;
	}
	engine_move(&job->spare->engine, &place);
	decoder_warm_up(job->spare, job->first, job->sync);
	job->warmed = job->spare->engine;
	decode_portions(job, &(struct source){ .decoder = job->spare }, &place);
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

static void weave(struct jobs *jobs, struct decode_context *context, const struct batch *batch)
{
	for (struct job *job = jobs->jobs.items + jobs->job_count; job-- > jobs->jobs.items;) {
		struct lane *lane = &jobs->lanes.items[job->source->record.id];

		lane->job = job;
		lane->next = job->first->piece_ends;
	}
	for (uint32_t i = batch->first; i < batch->end; i++) {
		uint16_t source = batch_source(batch, i);
		struct lane *lane = &jobs->lanes.items[source];
		struct flow_buffer_length length = lane->next++->length;
		struct job *job = lane->job;

		decode_context_write(context, source, batch_time(batch, i), &job->buffer,
				     job->written, length);
		job->written = length;
		if (unlikely(lane->next == job->end_of_stops))
			lane->job++;
	}
}

static void clear(struct jobs *jobs)
{
	size_t room = 0;

	vec_each(id, &jobs->busy) {
		struct lane *lane = &jobs->lanes.items[*id];

		lane->portions.count = lane->piece_ends.count = 0;
		lane->open = NULL;
		if (*id >= MAX_IDLE_LANES)
			free_lane(lane);
	}
	vec_each(job, &jobs->jobs)
		if ((room += flow_buffer_room(&job->buffer)) > MAX_IDLE_TRAILS)
			flow_buffer_free(&job->buffer);
	jobs->busy.count = jobs->job_count = 0;
}

void jobs_decode(struct jobs *jobs, struct decode_context *context, const struct batch *batch)
{
	struct round round = { jobs, context, batch };
	size_t job_size = MAX(batch->size / context->pool.size, MIN_JOB_SIZE);

	deal(jobs, batch);
	vec_each(id, &jobs->busy)
		plan_lane(jobs, context->sources.items[*id], &jobs->lanes.items[*id], job_size);
	if (batch->size >= MIN_JOB_SIZE)
		pool_run(&context->pool, jobs->job_count, do_job, &round);
	for (size_t i = 0; i < jobs->job_count; i++) {
		if (batch->size < MIN_JOB_SIZE)
			do_job(&round, i, 0);
		else if (jobs->jobs.items[i].spare)
			settle(&round, i);
	}
	block_cache_write(&context->block_cache, &context->writer);
	weave(jobs, context, batch);
	clear(jobs);
}
