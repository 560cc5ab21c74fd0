#include "decode/schedule/schedule.h"

/* A byte of trace can hold 24 steps, so this bounds the flow that is held. */
#define BATCH_SIZE MIB

/* Blocks are forgotten only between batches, so a low limit on them makes those smaller. */
#define BATCH_SIZE_PER_BLOCK 16

/* What is noted for each piece should stay in the processor's cache. */
#define BATCH_PIECES 131072

/* A frame should have a job for each of a dozen threads. */
#define JOB_SIZE (32 * KIB)

/* Two jobs that have to run again double their source's for a few batches, up to a whole batch. */
#define SETBACK 8
#define MAX_SETBACK (6 * SETBACK)

/* How far before a cut its sync should lie, and how far it may. perf asks for one every 4 KiB. */
#define SHORT_WARM_UP 128
#define LONG_WARM_UP (8 * KIB)

/* Any source may have held a whole batch, so only this many keep their room for the next. */
#define MAX_IDLE_SOURCES 32

#define UNSET UINT32_MAX

struct run_progress {
	struct piece_end *next_end, *last_end;
	uint32_t end; /* the index that its pieces have reached */

	/* A piece that stays below these only adds to the open portion. `room` is 0 without one. */
	uint32_t room;	/* bytes */
	uint32_t until; /* after the frame's time */

	uint16_t source;
	const uint8_t *bytes;
};

/*
 * Consecutive pieces of a run. Either it is one piece, or no thread or map changes within it, so
 * that its first piece's bounds serve for all.
 */
struct timed_portion {
	struct portion portion;
	struct time_bounds bounds;
	uint32_t sync; /* if a job starts here, the offset in the run that it warms up from */
};

/* A source's part of a batch. */
struct source_work {
	VEC(struct timed_portion) portions;
	struct run_progress *run; /* the one that has begun and not ended, if any */
	unsigned setback;
	bool is_open;	      /* the last portion can grow */
	uint64_t next_change; /* after that portion's start */
	ptrdiff_t until_cut;  /* bytes, from that portion's start */
};

struct decode_job {
	struct source *source;
	const struct timed_portion *first, *end;
	struct flow_buffer buffer;
	unsigned worker;

	struct decoder *spare; /* while the job is speculative */
	struct decoder warmed; /* a shallow copy of the spare at the cut, only to compare */
};

struct batch {
	struct schedule *schedule;
	struct decode_context *context;
	const struct trace *trace;
	uint32_t first, end; /* pieces */
	size_t size, room;   /* in bytes of trace */
	uint64_t time;	     /* before the first turn */
};

void schedule_free(struct schedule *schedule)
{
	vec_each(work, &schedule->sources)
		vec_free(&work->portions);
	vec_each(job, &schedule->jobs)
		flow_buffer_free(&job->buffer);
	vec_free(&schedule->runs);
	vec_free(&schedule->sources);
	vec_free(&schedule->busy);
	vec_free(&schedule->jobs);
	vec_free(&schedule->turns);
	vec_free(&schedule->ends);
}

static void begin_frame(struct schedule *schedule, struct decode_context *context,
			const struct trace *trace)
{
	const uint32_t *counts = trace->piece_counts.items;
	struct piece_end *ends = vec_reserve(&schedule->ends, trace->header.piece_count);
	const uint8_t *bytes = trace->bytes;

	machine_settle(&context->machine, trace->header.settled);
	schedule->runs.count = 0;
	for (size_t i = 0; i < trace->header.run_count; i++) {
		const struct run *run = &trace->runs[i];
		struct source *source = decode_context_source(context, run->source);

		if (!source->decoder)
			source_open(source, context->choice);
		if (!(run->flags & RUN_LEAD_IN)) {
			source->bytes += run->size;
			context->losses.trace_bytes += run->size;
		}
		machine_meet(&context->machine, run->pid, run->tid);
		vec_push(&schedule->runs,
			 (struct run_progress){ ends, ends + counts[i] - 1, (uint32_t)run->offset,
						.source = run->source, .bytes = bytes });
		(void)vec_at(&schedule->sources, run->source);
		ends += counts[i];
		bytes += run->size;
	}
}

static struct time_bounds bounds_of(const struct batch *batch, const struct piece *piece)
{
	const struct run *run = &batch->trace->runs[piece->run];
	uint64_t time = add_saturating(batch->trace->header.time, piece->time);

	if (!batch->context->dates_sideband)
		return (struct time_bounds){ .from = run->after, .until = run->before };
	if (unlikely(piece->span != PIECE_OPEN && piece->span & PIECE_BORROWED))
		return (struct time_bounds){ subtract_saturating(time,
								 piece->span - PIECE_BORROWED),
					     time, .precise = true };

	uint64_t until = piece->span == PIECE_OPEN ? UINT64_MAX : add_saturating(time, piece->span);

	return (struct time_bounds){ time, MAX(MIN(until, run->before), time), .precise = true };
}

/* The first clean sync in the run from `at` on, and before `end`; or `end`. */
static size_t find_sync(const struct source *source, const uint8_t *bytes, size_t at, size_t end)
{
	while ((at += etm4_find_sync(bytes + at, end - at)) < end &&
	       !etm4_clean_sync(&source->decoder->engine.grammar, bytes + at, end - at))
		at += ETM4_SYNC_SIZE;
	return at;
}

/* A source whose jobs have lately had to run again is cut less often. */
static ptrdiff_t job_size(const struct source_work *work)
{
	return (ptrdiff_t)JOB_SIZE << work->setback / SETBACK;
}

/*
 * Returns where a job that starts with the portion would warm up from. If there is no such place
 * near enough, it returns UNSET, and sets when to ask again: just after the next one, if it can.
 */
static uint32_t find_cut(const struct source *source, struct source_work *work,
			 const struct portion *portion)
{
	const struct portion *last = &vec_last(&work->portions)->portion;
	size_t start = portion->start, end = MIN(start + LONG_WARM_UP, portion->run->size);
	size_t piece_size = (last->end - last->start) / last->piece_count;
	size_t reach = MIN(2 * SHORT_WARM_UP + 4 * piece_size, LONG_WARM_UP);
	uint32_t sync = UNSET;

	if (portion->opens && portion->run->flags & RUN_FIRST)
		return 0;
	for (size_t at = subtract_saturating(start, reach);
	     (at = find_sync(source, portion->bytes, at, start)) < start; at += ETM4_SYNC_SIZE)
		sync = (uint32_t)at;
	if (sync == UNSET) {
		size_t next = find_sync(source, portion->bytes, start, end);

		work->until_cut =
			(ptrdiff_t)(MIN(next + SHORT_WARM_UP, portion->run->size) - start);
	}
	return sync;
}

static void open_portion(const struct batch *batch, struct source_work *work, uint16_t index,
			 struct time_bounds bounds)
{
	const struct run *run = &batch->trace->runs[index];
	struct run_progress *progress = &batch->schedule->runs.items[index];
	const struct source *source = batch->context->sources.items[run->source];
	struct timed_portion timed = { { .run = run,
					 .bytes = progress->bytes,
					 .start = progress->end - (uint32_t)run->offset,
					 .piece_ends = progress->next_end,
					 .opens = !work->run },
				       bounds,
				       UNSET };

	if (!work->portions.count) {
		vec_push(&batch->schedule->busy, run->source);
		work->setback -= work->setback > 0;
		work->until_cut = job_size(work);
	} else if (work->until_cut <= 0) {
		work->until_cut = job_size(work);
		if (!source->auditor && decoder_can_split(source->decoder))
			timed.sync = find_cut(source, work, &timed.portion);
	}
	vec_push(&work->portions, timed);
	work->is_open = true;
	work->run = progress;
	work->next_change =
		machine_next_change(&batch->context->machine, source->record.cpu, bounds.from);
}

static void close_portion(struct source_work *work)
{
	if (!work->is_open)
		return;

	struct portion *portion = &vec_last(&work->portions)->portion;
	struct run_progress *progress = work->run;

	portion->end = progress->end - (uint32_t)portion->run->offset;
	portion->piece_count = (uint32_t)(progress->next_end - portion->piece_ends);
	portion->closes = progress->next_end > progress->last_end;
	progress->room = 0;
	work->until_cut -= portion->end - portion->start;
	work->is_open = false;
	work->run = portion->closes ? NULL : progress;
}

static bool has_change(const struct source_work *work, struct time_bounds bounds)
{
	return bounds.until >= work->next_change && work->next_change != UINT64_MAX;
}

/* Adds any piece to its source's portions, and sets the limits for add_plain_pieces(). */
static void add_piece(struct batch *batch, const struct piece *piece, struct time_bounds bounds)
{
	const struct run *run = &batch->trace->runs[piece->run];
	struct run_progress *progress = &batch->schedule->runs.items[piece->run];
	struct source_work *work = &batch->schedule->sources.items[run->source];

	if (work->is_open &&
	    (bounds.from < vec_last(&work->portions)->bounds.from || has_change(work, bounds)))
		close_portion(work);
	if (!work->is_open)
		open_portion(batch, work, piece->run, bounds);
	progress->next_end++->end = progress->end += (uint32_t)piece_size(piece);
	batch->size += piece_size(piece);

	struct portion *portion = &vec_last(&work->portions)->portion;
	uint32_t taken = progress->end - (uint32_t)run->offset;
	ptrdiff_t until_cut = work->until_cut - (taken - portion->start);
	uint64_t until = MIN(work->next_change, memory_next_poke(&batch->context->memory));

	portion->pauses = piece->size & PIECE_PAUSES;
	progress->room = MIN(MIN(run->size - taken, (uint32_t)until_cut), PIECE_MAX_SIZE);
	progress->until = (uint32_t)MIN(subtract_saturating(until, batch->trace->header.time),
					PIECE_BORROWED);
	if (portion->pauses || progress->next_end > progress->last_end || until_cut <= 0 ||
	    has_change(work, bounds))
		close_portion(work);
}

static void add_turn(struct schedule *schedule, uint16_t source, uint64_t time)
{
	uint64_t delay = subtract_saturating(time, schedule->time);

	if (delay > UINT16_MAX)
		vec_push(&schedule->turns, (struct turn){ NO_SOURCE, (uint16_t)(delay >> 16) });
	vec_push(&schedule->turns, (struct turn){ source, (uint16_t)delay });
	schedule->time += delay;
}

/* Does what add_piece() and add_turn() would, for the pieces that only make a portion longer. */
static void add_plain_pieces(struct batch *batch, uint32_t limit)
{
	struct schedule *schedule = batch->schedule;
	const struct piece *piece = batch->trace->pieces + batch->end,
			   *end = batch->trace->pieces + limit;
	struct run_progress *runs = schedule->runs.items;
	struct turn *turn = vec_reserve(&schedule->turns, limit - batch->end);
	uint64_t time = schedule->time - batch->trace->header.time;
	size_t size = batch->size, room = batch->room;

	for (; piece < end && size < room; piece++) {
		struct run_progress *run = &runs[piece->run];
		uint64_t delay = piece->time - time;

		if (piece->size >= run->room || (uint64_t)piece->time + piece->span >= run->until ||
		    delay > UINT16_MAX)
			break;
		*turn++ = (struct turn){ run->source, (uint16_t)delay };
		time = piece->time;
		size += piece->size;
		run->room -= piece->size;
		run->next_end++->end = run->end += piece->size;
	}
	batch->end = (uint32_t)(piece - batch->trace->pieces);
	batch->size = size;
	schedule->turns.count = (size_t)(turn - schedule->turns.items);
	schedule->time = batch->trace->header.time + time;
}

/* Gathers pieces into their sources' portions, up to the batch's limits or a change of code. */
static struct error *fill_batch(struct batch *batch)
{
	struct schedule *schedule = batch->schedule;
	const struct trace *trace = batch->trace;
	uint32_t limit = MIN(trace->header.piece_count, batch->first + BATCH_PIECES);
	uint64_t poke = memory_next_poke(&batch->context->memory);
	struct error *error = NULL;

	batch->room = MIN((size_t)batch->context->max_blocks * BATCH_SIZE_PER_BLOCK, BATCH_SIZE);
	batch->time = schedule->time = MAX(schedule->time, trace->header.time);
	for (batch->size = 0; batch->end < limit && batch->size < batch->room;
	     add_plain_pieces(batch, limit)) {
		const struct piece *piece = &trace->pieces[batch->end];
		const struct run_progress *run = &schedule->runs.items[piece->run];
		const struct run_progress *begun = schedule->sources.items[run->source].run;
		struct time_bounds bounds = bounds_of(batch, piece);

		if (begun && begun != run)
			error = error_new("bad trace frame: a source's runs are interleaved");
		if (error || (bounds.from >= poke && batch->end != batch->first))
			break;
		add_piece(batch, piece, bounds);
		add_turn(schedule, run->source, add_saturating(trace->header.time, piece->time));
		schedule->last = bounds;
		batch->end++;
	}
	vec_each(id, &schedule->busy)
		close_portion(&schedule->sources.items[*id]);
	return error;
}

static struct decode_job *add_job(struct schedule *schedule, struct source *source,
				  const struct timed_portion *first)
{
	struct decode_job *job = vec_at(&schedule->jobs, schedule->job_count++);

	job->source = source;
	job->first = job->end = first;
	return job;
}

static void plan_jobs(struct schedule *schedule, struct source *source, struct source_work *work)
{
	struct decode_job *job = NULL;

	vec_each(timed, &work->portions) {
		if (!job || timed->sync != UNSET)
			job = add_job(schedule, source, timed);
		job->end++;
	}
}

/* Its flow is dropped when decode_job() readies the buffer again. */
static void warm_up(const struct batch *batch, struct decode_job *job, unsigned worker)
{
	struct worker_context place = decode_context_worker(batch->context, worker, &job->buffer);

	job->spare = decoder_spare(&job->source->record);
	job->buffer.may_define = false;
	place.bounds = job->first->bounds;
	engine_move(&job->spare->engine, &place);
	decoder_warm_up(job->spare, &job->first->portion, job->first->sync);
	job->warmed = *job->spare;
}

static void decode_job(const struct batch *batch, struct decode_job *job, unsigned worker)
{
	struct source *source =
		job->spare ? &(struct source){ .decoder = job->spare } : job->source;
	struct worker_context place = decode_context_worker(batch->context, worker, &job->buffer);

	job->worker = worker;
	for (const struct timed_portion *timed = job->first; timed < job->end; timed++) {
		place.bounds = timed->bounds;
		source_move(source, &place);
		source_take(source, &timed->portion, &batch->context->workers[worker].audit);
	}
}

static void run_job(void *self, size_t index, unsigned worker)
{
	const struct batch *batch = self;
	struct decode_job *job = &batch->schedule->jobs.items[index];

	if (job->first->sync != UNSET)
		warm_up(batch, job, worker);
	decode_job(batch, job, worker);
}

static void run_jobs(struct batch *batch)
{
	struct pool_jobs jobs = { run_job, batch, .count = batch->schedule->job_count };
	size_t workers = MIN(batch->size / (JOB_SIZE / 2), jobs.count);

	pool_start(&batch->context->pool, &jobs, subtract_saturating(workers, 1));
	pool_finish(&batch->context->pool, &jobs);
}

/*
 * Call it once the source's decoder has reached the cut. Later jobs may have used the paths that a
 * failed one defined, so those are written; and it runs again out of turn, so with a table of its
 * own.
 */
static void confirm_speculation(const struct batch *batch, struct decode_job *job)
{
	struct decoder *before = job->source->decoder, *spare = job->spare;

	job->spare = NULL;
	if (decoder_take_over(spare, &job->warmed, before)) {
		job->source->decoder = spare;
		decoder_free(before);
	} else {
		struct source_work *work = &batch->schedule->sources.items[job->source->record.id];

		work->setback = MIN(work->setback + SETBACK * 2 / 3, MAX_SETBACK);
		decoder_free(spare);
		batch_writer_add(&batch->context->writer, &job->buffer, NO_SOURCE, job->worker);
		decode_job(batch, job, batch->context->pool.size);
	}
}

static void clear_batch(struct schedule *schedule)
{
	vec_each(id, &schedule->busy) {
		struct source_work *work = &schedule->sources.items[*id];

		work->portions.count = 0;
		if (*id >= MAX_IDLE_SOURCES)
			vec_free(&work->portions);
	}
	schedule->busy.count = schedule->job_count = 0;
}

static struct error *decode_batch(struct batch *batch)
{
	struct schedule *schedule = batch->schedule;
	struct decode_context *context = batch->context;

	decode_context_tidy(context, bounds_of(batch, &batch->trace->pieces[batch->first]).from);

	struct error *error = fill_batch(batch);

	vec_each(id, &schedule->busy)
		plan_jobs(schedule, context->sources.items[*id], &schedule->sources.items[*id]);
	run_jobs(batch);
	decode_context_end_jobs(context);
	for (struct decode_job *job = schedule->jobs.items;
	     job < schedule->jobs.items + schedule->job_count; job++) {
		if (job->spare)
			confirm_speculation(batch, job);
		batch_writer_add(&context->writer, &job->buffer, job->source->record.id,
				 job->worker);
	}
	batch_writer_start(&context->writer, &schedule->turns, batch->time);
	clear_batch(schedule);
	return error;
}

/* Only a source's first difference is reported, so its audit ends there. */
static struct error *take_difference(struct source *source)
{
	struct error *difference = source->difference;

	if (difference) {
		decoder_free(source->auditor);
		source->auditor = NULL;
		source->difference = NULL;
	}
	return difference;
}

struct error *schedule_decode(struct schedule *schedule, struct decode_context *context,
			      const struct trace *trace)
{
	begin_frame(schedule, context, trace);
	for (struct batch batch = { schedule, context, .trace = trace };
	     batch.first < trace->header.piece_count; batch.first = batch.end)
		TRY(decode_batch(&batch));
	for (size_t i = 0; i < trace->header.run_count; i++)
		TRY(take_difference(context->sources.items[trace->runs[i].source]));
	return NULL;
}

struct error *schedule_finish(struct schedule *schedule, struct decode_context *context)
{
	struct error *error = NULL;

	vec_each(source, &context->sources) {
		if (!*source || !(*source)->decoder)
			continue;

		struct decode_job *job = add_job(schedule, *source, NULL);
		struct worker_context place = decode_context_worker(context, 0, &job->buffer);

		place.bounds = schedule->last;
		source_move(*source, &place);
		source_take(*source, NULL, &context->workers[0].audit);
		if (job->buffer.codes.count) {
			batch_writer_wait(&context->writer);
			batch_writer_add(&context->writer, &job->buffer, (*source)->record.id, 0);
			batch_writer_start(&context->writer, &schedule->turns, schedule->time);
		}
		schedule->job_count = 0;
		error = error_first(error, take_difference(*source));
	}
	batch_writer_wait(&context->writer);
	return error;
}
