#include "decode/jobs.h"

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
	VEC(struct stop) stops;
	struct portion *open; /* the last, while it can grow */

	/* While the flow is written. */
	struct job *job;
	const struct stop *next;
};

struct job {
	struct source *source;
	struct portion *first, *end;
	const struct stop *end_of_stops;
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

static void free_lane(struct lane *lane)
{
	vec_free(&lane->portions);
	vec_free(&lane->stops);
}

void jobs_free(struct jobs *jobs)
{
	vec_each(lane, &jobs->lanes)
		free_lane(lane);
	vec_each(job, &jobs->jobs)
		trail_free(&job->trail);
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

		vec_reserve(&lane->stops, 1)->end = batch_add_piece(batch, i, portion);
		lane->stops.count++;
		if (portion->pauses || portion->closes ||
		    portion->end - portion->start >= PORTION_SIZE)
			lane->open = NULL;
	}
}

/* Once the lane's stops no longer move. Returns its size. */
static size_t share_out_stops(struct lane *lane)
{
	struct stop *stop = lane->stops.items;
	size_t size = 0;

	vec_each(portion, &lane->portions) {
		portion->stops = stop;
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
	job->end_of_stops = lane->stops.items + lane->stops.count;
	job->spare = NULL;
	job->written = (struct trail_length){ 0 };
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
			job->end_of_stops = portion->stops;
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

static void decode_portions(struct job *job, struct source *source, const struct workplace *place)
{
	trail_truncate(&job->trail, (struct trail_length){ 0 });
	source_move(source, place);
	for (const struct portion *portion = job->first; portion < job->end; portion++)
		source_take(source, portion);
	(void)vec_reserve(&job->trail.steps, FLOW_STEP_SLACK);
}

static void do_job(void *self, size_t index, unsigned worker)
{
	const struct round *round = self;
	struct job *job = &round->jobs->jobs.items[index];
	struct workplace place =
		workshop_place(round->shop, worker, &job->trail, round->batch->moment);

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

static void weave(struct jobs *jobs, struct workshop *shop, const struct batch *batch)
{
	for (struct job *job = jobs->jobs.items + jobs->job_count; job-- > jobs->jobs.items;) {
		struct lane *lane = &jobs->lanes.items[job->source->record.id];

		lane->job = job;
		lane->next = job->first->stops;
	}
	for (uint32_t i = batch->first; i < batch->end; i++) {
		uint16_t source = batch_source(batch, i);
		struct lane *lane = &jobs->lanes.items[source];
		struct trail_length length = lane->next++->length;
		struct job *job = lane->job;

		workshop_write(shop, source, batch_time(batch, i), &job->trail, job->written,
			       length);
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

		lane->portions.count = lane->stops.count = 0;
		lane->open = NULL;
		if (*id >= MAX_IDLE_LANES)
			free_lane(lane);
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
