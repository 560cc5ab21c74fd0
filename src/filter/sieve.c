#include "filter/sieve.h"

#include "filter/tail.h"

/* Where a source stands in the output. */
struct sieve_source {
	enum {
		SOURCE_STOPPED,
		SOURCE_RUNNING, /* after a step with no taken branch */
		SOURCE_LEAVING, /* after a branch or an exception */
		SOURCE_CUT,
	} state;
	bool shows_gap; /* its last gap was kept, so what that cost is too */
};

enum verdict {
	UNJUDGED,
	WANTED,
	UNWANTED
};

struct sieve {
	const struct criteria *criteria;
	bool judges_blocks;
	struct flow_reader reader;
	struct outlet outlet;
	struct tail tail; /* with --last, flow goes here first */
	VEC(struct sieve_source) sources;
	VEC(uint8_t) verdicts; /* by block */
};

static void pass_setting(struct sieve *sieve, const struct track *track)
{
	struct setting setting = { sieve->reader.time, context_value(track->task, track->tid),
				   track->context };

	if (sieve->criteria->last)
		tail_set(&sieve->tail, track);
	else
		outlet_set(&sieve->outlet, track->source, &setting);
}

static void pass_mark(struct sieve *sieve, struct mark mark)
{
	if (sieve->criteria->last)
		tail_mark(&sieve->tail, mark);
	else
		outlet_mark(&sieve->outlet, mark);
}

static void pass_steps(struct sieve *sieve, const struct track *track, const uint32_t *steps,
		       size_t count)
{
	pass_setting(sieve, track);
	if (sieve->criteria->last)
		tail_steps(&sieve->tail, track->source, steps, count);
	else
		outlet_steps(&sieve->outlet, track->source, steps, count);
	sieve->sources.items[track->source].state =
		step_taken(steps[count - 1]) ? SOURCE_LEAVING : SOURCE_RUNNING;
}

/* The gap names the block that flow went on to, so that the last branch keeps its target. */
static void cut(struct sieve *sieve, uint16_t source_id, uint32_t next)
{
	struct sieve_source *source = &sieve->sources.items[source_id];

	if (source->state == SOURCE_CUT)
		return;
	pass_mark(sieve, cut_mark(source_id, source->state == SOURCE_STOPPED ? 0 : next));
	*source = (struct sieve_source){ .state = SOURCE_CUT };
}

static bool keeps_track(const struct sieve *sieve, const struct track *track)
{
	return wants_time(sieve->criteria, sieve->reader.time) &&
	       wants_track(sieve->criteria, &sieve->reader.catalog, track);
}

static bool keeps_block(struct sieve *sieve, const struct track *track, uint32_t id)
{
	const struct catalog *catalog = &sieve->reader.catalog;
	const struct block *block = &catalog->blocks.items[id];
	uint8_t *verdict = vec_at(&sieve->verdicts, id);

	if (unlikely(*verdict == UNJUDGED))
		*verdict = wants_block(sieve->criteria, catalog, block) ? WANTED : UNWANTED;
	return *verdict == WANTED && wants_mode(sieve->criteria, catalog, track->context, block);
}

static void sift_steps(void *self, const struct track *track, const uint32_t *steps, size_t count)
{
	struct sieve *sieve = self;

	(void)vec_at(&sieve->sources, track->source);
	if (!keeps_track(sieve, track)) {
		cut(sieve, track->source, step_block(steps[0]));
		return;
	}
	for (size_t first = 0, end; first < count; first = end + 1) {
		end = sieve->judges_blocks ? first : count;
		while (end < count && keeps_block(sieve, track, step_block(steps[end])))
			end++;
		if (end > first)
			pass_steps(sieve, track, steps + first, end - first);
		if (end < count)
			cut(sieve, track->source, step_block(steps[end]));
	}
}

/* An exception stays with the code that it interrupts. */
static void sift_exception(struct sieve *sieve, const struct track *track, const struct mark *mark)
{
	struct sieve_source *source = &sieve->sources.items[track->source];
	uint32_t location = (uint32_t)mark->value;

	if (source->state == SOURCE_CUT || !keeps_track(sieve, track) ||
	    (source->state != SOURCE_RUNNING && !keeps_block(sieve, track, location))) {
		cut(sieve, track->source, location);
		return;
	}
	pass_setting(sieve, track);
	pass_mark(sieve, *mark);
	source->state = SOURCE_LEAVING;
}

/* What was lost may have been wanted code, so only its thread, CPU and time can remove a gap. */
static void sift_gap(struct sieve *sieve, const struct track *track, struct mark mark)
{
	struct sieve_source *source = &sieve->sources.items[track->source];
	bool reached = source->state == SOURCE_RUNNING || source->state == SOURCE_LEAVING;

	if (mark.detail == GAP_FILTERED || !keeps_track(sieve, track)) {
		cut(sieve, track->source, (uint32_t)mark.value);
		source->shows_gap = false;
		return;
	}
	if (!reached && !keeps_block(sieve, track, (uint32_t)mark.value))
		mark.value = 0;
	pass_setting(sieve, track);
	pass_mark(sieve, mark);
	source->shows_gap = true;
	if (reached)
		source->state = SOURCE_STOPPED;
}

/* Instructions with no path are in no binary or symbol that could be named. */
static void sift_pathless(struct sieve *sieve, const struct track *track, const struct mark *mark)
{
	if (!keeps_track(sieve, track) || !keeps_block(sieve, track, 0)) {
		cut(sieve, track->source, 0);
		return;
	}
	pass_setting(sieve, track);
	pass_mark(sieve, *mark);
	sieve->sources.items[track->source].state = SOURCE_STOPPED;
}

/* The other marks stay with the flow before them. */
static void sift_remark(struct sieve *sieve, const struct track *track, const struct mark *mark)
{
	struct sieve_source *source = &sieve->sources.items[track->source];
	bool kept = keeps_track(sieve, track);

	if (source->state == SOURCE_CUT || (source->state == SOURCE_STOPPED && !kept))
		return;
	if (kept)
		pass_setting(sieve, track);
	pass_mark(sieve, *mark);
	if (mark->kind == MARK_PAUSE || mark->kind == MARK_HANDOFF)
		source->state = SOURCE_STOPPED;
}

static void sift_mark(void *self, const struct track *track, const struct mark *mark)
{
	struct sieve *sieve = self;
	const struct sieve_source *source = vec_at(&sieve->sources, track->source);

	switch (mark->kind) {
	case MARK_CONTEXT:
		break;
	case MARK_EXCEPTION:
		sift_exception(sieve, track, mark);
		break;
	case MARK_GAP:
		sift_gap(sieve, track, *mark);
		break;
	case MARK_SKIPPED:
		if (source->shows_gap)
			pass_mark(sieve, *mark);
		break;
	case MARK_NO_PATH:
		sift_pathless(sieve, track, mark);
		break;
	case MARK_LEAD_IN:
		if (!sieve->criteria->last)
			pass_mark(sieve, *mark);
		break;
	default:
		sift_remark(sieve, track, mark);
	}
}

static void forget_blocks(void *self)
{
	struct sieve *sieve = self;

	sieve->verdicts.count = 0;
	holdings_forget_blocks(&sieve->tail.holdings);
}

struct sieve *sieve_new(const struct criteria *criteria, uint32_t stages, struct output *out)
{
	/* A shard's lead-in is filtered like the rest, but is no part of anyone's last branches. */
	static const struct flow_visitor visitors[] = {
		{ .steps = sift_steps, .mark = sift_mark, .reset = forget_blocks },
		{ .steps = sift_steps,
		  .mark = sift_mark,
		  .reset = forget_blocks,
		  .sees_lead_in = true },
	};
	struct sieve *sieve = xcalloc(1, sizeof(*sieve));

	sieve->criteria = criteria;
	sieve->judges_blocks = criteria->binaries.count || criteria->symbols.count ||
			       criteria->user != criteria->kernel;
	flow_reader_init(&sieve->reader, stages, &visitors[!criteria->last], sieve);
	outlet_init(&sieve->outlet, out);
	tail_init(&sieve->tail, &sieve->reader, criteria->last);
	return sieve;
}

/* The tail writes these anew, for the flow that it has kept. */
static bool is_rewritten(enum frame_type type)
{
	return type == FRAME_REGION || type == FRAME_TASK || type == FRAME_BLOCKS ||
	       type == FRAME_SPANS || type == FRAME_RESET;
}

struct error *sieve_add(struct sieve *sieve, const struct frame *frame, const struct record *record)
{
	struct flow_writer *writer = &sieve->outlet.writer;

	if (frame->type == FRAME_TIMEBASE && record->timebase.timebase == TIMEBASE_NONE &&
	    sieve->criteria->times.count)
		return error_new("the recording has no times to filter by");
	TRY(flow_read(&sieve->reader, frame, record));
	flow_flush(writer);
	if (frame->type == FRAME_TASK) {
		outlet_forget_contexts(&sieve->outlet);
		holdings_forget_task(&sieve->tail.holdings, record->task.id);
	}
	if (frame->type == FRAME_FLOW || (sieve->criteria->last && is_rewritten(frame->type)))
		return NULL;
	frame_copy(writer->out, frame);
	if (!sieve->criteria->last)
		flow_set_block_count(writer, (uint32_t)sieve->reader.catalog.blocks.count - 1);
	return NULL;
}

void sieve_finish(struct sieve *sieve)
{
	tail_finish(&sieve->tail, &sieve->outlet);
	outlet_finish(&sieve->outlet);
	flow_reader_free(&sieve->reader);
	vec_free(&sieve->sources);
	vec_free(&sieve->verdicts);
	free(sieve);
}
