#include "decode/schedule/schedule.h"

/* A byte can hold 24 steps, so this bounds the flow that is held. */
#define BATCH_SIZE (512 * KIB)
/* What is noted for each piece should stay in the cache. */
#define BATCH_PIECES 16384
#define UNSET UINT32_MAX

void schedule_free(struct schedule *schedule)
{
	jobs_free(&schedule->jobs);
	vec_free(&schedule->runs);
	vec_free(&schedule->current_runs);
	flow_buffer_free(&schedule->buffer);
	vec_free(&schedule->verdicts.noted);
}

static void meet_runs(struct schedule *schedule, struct decode_context *context,
		      const struct trace *trace)
{
	const uint8_t *bytes = trace->bytes;

	schedule->runs.count = 0;
	for (const struct run *run = trace->runs; run < trace->runs + trace->header.run_count;
	     run++) {
		struct source *source = decode_context_source(context, run->source);

		if (!source->decoder)
			source_open(source, context->choice);
		if (!(run->flags & RUN_LEAD_IN)) {
			source->bytes += run->size;
			context->losses.trace_bytes += run->size;
		}
		machine_meet(&context->machine, run->pid, run->tid);
		vec_push(&schedule->runs,
			 (struct run_progress){ source, bytes, .first_piece = UNSET });
		*vec_at(&schedule->current_runs, run->source) = UNSET;
		bytes += run->size;
	}
}

/* A decoder takes one run at a time. */
static struct error *bound_runs(struct schedule *schedule, const struct trace *trace)
{
	for (uint32_t i = 0; i < trace->header.piece_count; i++) {
		uint16_t index = trace->pieces[i].run;
		struct run_progress *run = &schedule->runs.items[index];
		uint32_t *current = &schedule->current_runs.items[trace->runs[index].source];

		if (*current != index) {
			if (run->first_piece != UNSET)
				return error_new(
					"bad trace frame: a source's runs are interleaved");
			run->first_piece = i;
			*current = index;
		}
		run->last_piece = i;
	}
	return NULL;
}

static inline struct time_bounds time_bounds_of(const struct decode_context *context,
						const struct batch *batch, uint32_t index)
{
	const struct piece *piece = &batch->trace->pieces[index];
	const struct run *run = &batch->trace->runs[piece->run];
	uint64_t time = batch_time(batch, index);

	if (!context->dates_sideband)
		return (struct time_bounds){ .from = run->after, .until = run->before };

	if (piece->span != PIECE_OPEN && piece->span & PIECE_BORROWED)
		return (struct time_bounds){ subtract_saturating(time,
								 piece->span & ~PIECE_BORROWED),
					     time, .precise = true };

	uint64_t until = piece->span == PIECE_OPEN
				 ? run->before
				 : MIN(add_saturating(time, piece->span), run->before);

	return (struct time_bounds){ .from = time, .until = MAX(until, time), .precise = true };
}

static void extend(const struct decode_context *context, struct batch *batch)
{
	uint32_t limit = MIN(batch->trace->header.piece_count, batch->first + BATCH_PIECES);

	batch->bounds = time_bounds_of(context, batch, batch->first);
	batch->size = 0;
	for (batch->end = batch->first; batch->end < limit && batch->size < BATCH_SIZE;
	     batch->end++) {
		struct time_bounds bounds = time_bounds_of(context, batch, batch->end);

		batch->bounds.from = MIN(batch->bounds.from, bounds.from);
		batch->bounds.until = MAX(batch->bounds.until, bounds.until);
		batch->size += piece_size(&batch->trace->pieces[batch->end]);
	}
}

static void decode_alone(struct schedule *schedule, struct decode_context *context,
			 struct source *source, const struct portion *portion, uint64_t time)
{
	struct flow_buffer *buffer = &schedule->buffer;
	struct worker_context place = decode_context_worker(context, 0, buffer, schedule->last);

	place.bounds.verdicts = &schedule->verdicts;
	schedule->verdicts.noted.count = 0;
	flow_buffer_truncate(buffer, (struct flow_buffer_length){ 0 });
	source_move(source, &place);
	source_take(source, portion);
	(void)vec_reserve(&buffer->steps, FLOW_STEP_SLACK);
	block_cache_write(&context->block_cache, &context->writer);
	decode_context_write(context, source->record.id, time, buffer,
			     (struct flow_buffer_length){ 0 }, flow_buffer_length(buffer));
}

static void decode_in_order(struct schedule *schedule, struct decode_context *context,
			    const struct batch *batch)
{
	for (uint32_t i = batch->first; i < batch->end; i++) {
		struct portion portion = batch_portion(batch, i);
		struct piece_end stop = { .end = batch_add_piece(batch, i, &portion) };

		portion.piece_ends = &stop;
		schedule->last = time_bounds_of(context, batch, i);
		decode_context_tidy(context, schedule->last.from);
		decode_alone(schedule, context, context->sources.items[portion.run->source],
			     &portion, batch_time(batch, i));
	}
}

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
	machine_settle(&context->machine, trace->header.settled);
	meet_runs(schedule, context, trace);
	TRY(bound_runs(schedule, trace));
	for (struct batch batch = { .trace = trace, .runs = schedule->runs.items };
	     batch.first < trace->header.piece_count; batch.first = batch.end) {
		extend(context, &batch);
		if (machine_changes_within(&context->machine, batch.bounds.from,
					   batch.bounds.until)) {
			decode_in_order(schedule, context, &batch);
		} else {
			schedule->last = batch.bounds;
			decode_context_tidy(context, batch.bounds.from);
			jobs_decode(&schedule->jobs, context, &batch);
		}
	}
	flow_flush(&context->writer);
	vec_each(run, &schedule->runs)
		TRY(take_difference(run->source));
	return NULL;
}

struct error *schedule_finish(struct schedule *schedule, struct decode_context *context)
{
	struct error *error = NULL;

	vec_each(source, &context->sources) {
		if (!*source || !(*source)->decoder)
			continue;
		decode_alone(schedule, context, *source, NULL, 0);
		error = error ?: take_difference(*source);
	}
	flow_flush(&context->writer);
	return error;
}
