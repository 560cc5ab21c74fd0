#include "decode/schedule.h"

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
	trail_free(&schedule->trail);
	vec_free(&schedule->verdicts.noted);
}

static void meet_runs(struct schedule *schedule, struct workshop *shop, const struct trace *trace)
{
	const uint8_t *bytes = trace->bytes;

	schedule->runs.count = 0;
	for (const struct run *run = trace->runs; run < trace->runs + trace->header.run_count;
	     run++) {
		struct source *source = workshop_source(shop, run->source);

		if (!source->decoder)
			source_open(source, shop->choice);
		if (!(run->flags & RUN_LEAD_IN)) {
			source->bytes += run->size;
			shop->losses.trace_bytes += run->size;
		}
		history_meet(&shop->history, run->pid, run->tid);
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

static inline struct moment moment_of(const struct workshop *shop, const struct batch *batch,
				      uint32_t index)
{
	const struct piece *piece = &batch->trace->pieces[index];
	const struct run *run = &batch->trace->runs[piece->run];
	uint64_t time = batch_time(batch, index);

	if (!shop->dates_sideband)
		return (struct moment){ .from = run->after, .until = run->before };

	if (piece->span != PIECE_OPEN && piece->span & PIECE_BORROWED)
		return (struct moment){ subtract_saturating(time, piece->span & ~PIECE_BORROWED),
					time, .precise = true };

	uint64_t until = piece->span == PIECE_OPEN
				 ? run->before
				 : MIN(add_saturating(time, piece->span), run->before);

	return (struct moment){ .from = time, .until = MAX(until, time), .precise = true };
}

static void extend(const struct workshop *shop, struct batch *batch)
{
	uint32_t limit = MIN(batch->trace->header.piece_count, batch->first + BATCH_PIECES);

	batch->moment = moment_of(shop, batch, batch->first);
	batch->size = 0;
	for (batch->end = batch->first; batch->end < limit && batch->size < BATCH_SIZE;
	     batch->end++) {
		struct moment moment = moment_of(shop, batch, batch->end);

		batch->moment.from = MIN(batch->moment.from, moment.from);
		batch->moment.until = MAX(batch->moment.until, moment.until);
		batch->size += piece_size(&batch->trace->pieces[batch->end]);
	}
}

static void decode_alone(struct schedule *schedule, struct workshop *shop, struct source *source,
			 const struct portion *portion, uint64_t time)
{
	struct trail *trail = &schedule->trail;
	struct workplace place = workshop_place(shop, 0, trail, schedule->last);

	place.moment.verdicts = &schedule->verdicts;
	schedule->verdicts.noted.count = 0;
	trail_truncate(trail, (struct trail_length){ 0 });
	source_move(source, &place);
	source_take(source, portion);
	(void)vec_reserve(&trail->steps, FLOW_STEP_SLACK);
	dictionary_write(&shop->dictionary, &shop->writer);
	workshop_write(shop, source->record.id, time, trail, (struct trail_length){ 0 },
		       trail_length(trail));
}

static void decode_in_order(struct schedule *schedule, struct workshop *shop,
			    const struct batch *batch)
{
	for (uint32_t i = batch->first; i < batch->end; i++) {
		struct portion portion = batch_portion(batch, i);
		struct stop stop = { .end = batch_add_piece(batch, i, &portion) };

		portion.stops = &stop;
		schedule->last = moment_of(shop, batch, i);
		workshop_tidy(shop, schedule->last.from);
		decode_alone(schedule, shop, shop->sources.items[portion.run->source], &portion,
			     batch_time(batch, i));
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

struct error *schedule_decode(struct schedule *schedule, struct workshop *shop,
			      const struct trace *trace)
{
	history_settle(&shop->history, trace->header.settled);
	meet_runs(schedule, shop, trace);
	TRY(bound_runs(schedule, trace));
	for (struct batch batch = { .trace = trace, .runs = schedule->runs.items };
	     batch.first < trace->header.piece_count; batch.first = batch.end) {
		extend(shop, &batch);
		if (history_changes_within(&shop->history, batch.moment.from, batch.moment.until)) {
			decode_in_order(schedule, shop, &batch);
		} else {
			schedule->last = batch.moment;
			workshop_tidy(shop, batch.moment.from);
			jobs_decode(&schedule->jobs, shop, &batch);
		}
	}
	flow_flush(&shop->writer);
	vec_each(run, &schedule->runs)
		TRY(take_difference(run->source));
	return NULL;
}

struct error *schedule_finish(struct schedule *schedule, struct workshop *shop)
{
	struct error *error = NULL;

	vec_each(source, &shop->sources) {
		if (!*source || !(*source)->decoder)
			continue;
		decode_alone(schedule, shop, *source, NULL, 0);
		error = error ?: take_difference(*source);
	}
	flow_flush(&shop->writer);
	return error;
}
