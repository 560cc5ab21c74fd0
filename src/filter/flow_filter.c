#include "filter/flow_filter.h"

#include "flow/branch.h"

struct filtered_source {
	struct pending_branch pending; /* in the input; only its flags are used */
	bool cut;		       /* its latest flow was removed, and the gap is written */
	bool shows_gap;		       /* its last gap was kept, so what that cost is too */
};

enum block_verdict {
	UNJUDGED,
	WANTED,
	UNWANTED
};

static struct filtered_source *source_of(struct flow_filter *filter, const struct track *track)
{
	while (unlikely(filter->sources.count <= track->source))
		vec_push(&filter->sources, (struct filtered_source){ .pending = PENDING_STOPPED });
	return &filter->sources.items[track->source];
}

static bool is_stopped(const struct filtered_source *source)
{
	return source->pending.flags == BRANCH_STARTS;
}

static uint64_t *branch_count(const struct flow_filter *filter, const struct track *track)
{
	return thread_table_get(filter->branch_counts, track->tid, track->source);
}

static bool keeps_track(const struct flow_filter *filter, const struct track *track)
{
	if (filter->branch_limit)
		return *branch_count(filter, track) <= filter->branch_limit;
	return wants_time(filter->criteria, filter->reader.time) &&
	       wants_track(filter->criteria, &filter->reader.catalog, track);
}

static bool keeps_block(struct flow_filter *filter, const struct track *track, uint32_t id)
{
	const struct catalog *catalog = &filter->reader.catalog;
	const struct block *block = &catalog->blocks.items[id];
	uint8_t *verdict = vec_at(&filter->verdicts, id);

	if (unlikely(*verdict == UNJUDGED))
		*verdict = wants_block(filter->criteria, catalog, block) ? WANTED : UNWANTED;
	return *verdict == WANTED && wants_mode(filter->criteria, catalog, track->context, block);
}

/* The gap names the block that flow went on to, so that the last branch keeps its target. */
static void cut(struct flow_filter *filter, const struct track *track, uint32_t next)
{
	struct filtered_source *source = source_of(filter, track);

	if (!source->cut)
		filter_write_mark(&filter->writer,
				  (struct mark){ .kind = MARK_GAP,
						 .detail = GAP_FILTERED,
						 .source = track->source,
						 .value = is_stopped(source) ? 0 : next });
	source->cut = true;
	source->shows_gap = false;
}

static void keep_steps(struct flow_filter *filter, const struct track *track, const uint32_t *steps,
		       size_t count)
{
	filter_write_context(&filter->writer, track);
	filter_write_steps(&filter->writer, track->source, steps, count);
	source_of(filter, track)->cut = false;
	if (filter->branch_counts && !filter->branch_limit) {
		uint64_t taken = 0;

		for (size_t i = 0; i < count; i++)
			taken += step_taken(steps[i]);
		*branch_count(filter, track) += taken;
	}
}

/* How many of the steps share the first one's fate, which goes in `kept`. */
static size_t judge_steps(struct flow_filter *filter, const struct track *track,
			  const uint32_t *steps, size_t count, bool *kept)
{
	size_t alike = 0;

	*kept = keeps_track(filter, track);
	if (!*kept && filter->branch_limit) {
		uint64_t *branches = branch_count(filter, track), left = *branches;

		while (alike < count && left > filter->branch_limit)
			left -= step_taken(steps[alike++]);
		*branches = left;
		return alike;
	}
	if (!*kept || !filter->judges_blocks)
		return count;
	*kept = keeps_block(filter, track, step_block(*steps));
	while (++alike < count && keeps_block(filter, track, step_block(steps[alike])) == *kept)
		continue;
	return alike;
}

static void filter_steps(void *self, const struct track *track, const uint32_t *steps, size_t count)
{
	struct flow_filter *filter = self;
	bool kept;

	for (size_t alike; count; steps += alike, count -= alike) {
		alike = judge_steps(filter, track, steps, count, &kept);
		if (kept)
			keep_steps(filter, track, steps, alike);
		else
			cut(filter, track, step_block(*steps));
		pending_leave(&source_of(filter, track)->pending, &filter->reader.catalog,
			      steps[alike - 1]);
	}
}

static void keep_mark(struct flow_filter *filter, const struct track *track, struct mark mark)
{
	filter_write_context(&filter->writer, track);
	filter_write_mark(&filter->writer, mark);
}

/* An exception stays with the code that it interrupts, and a count with no path is in none. */
static void filter_event(struct flow_filter *filter, const struct track *track,
			 const struct mark *mark)
{
	struct filtered_source *source = source_of(filter, track);
	uint32_t location = mark->kind == MARK_EXCEPTION ? (uint32_t)mark->value : 0;
	bool follows_code = mark->kind == MARK_EXCEPTION && !is_stopped(source);
	bool kept = follows_code && (source->cut || !source->pending.flags)
			    ? !source->cut
			    : keeps_block(filter, track, location);

	if (kept && keeps_track(filter, track)) {
		keep_mark(filter, track, *mark);
		source->cut = false;
	} else {
		cut(filter, track, location);
	}
}

/* What was lost may have been wanted code, so only its thread, CPU and time can remove a gap. */
static void filter_gap(struct flow_filter *filter, const struct track *track, struct mark mark)
{
	struct filtered_source *source = source_of(filter, track);

	if (mark.detail == GAP_FILTERED || !keeps_track(filter, track)) {
		cut(filter, track, (uint32_t)mark.value);
		return;
	}
	if ((source->cut || is_stopped(source)) &&
	    !keeps_block(filter, track, (uint32_t)mark.value))
		mark.value = 0;
	keep_mark(filter, track, mark);
	source->shows_gap = true;
}

static void filter_mark(void *self, const struct track *track, const struct mark *mark)
{
	struct flow_filter *filter = self;
	struct filtered_source *source = source_of(filter, track);
	struct completed_branch unused;

	if (mark->kind == MARK_EXCEPTION || mark->kind == MARK_NO_PATH) {
		filter_event(filter, track, mark);
	} else if (mark->kind == MARK_GAP) {
		filter_gap(filter, track, *mark);
	} else if (mark->kind == MARK_SKIPPED || mark->kind == MARK_LEAD_IN) {
		if (mark->kind == MARK_SKIPPED ? source->shows_gap : !filter->branch_counts)
			filter_write_mark(&filter->writer, *mark);
	} else if (mark->kind != MARK_CONTEXT && !source->cut) {
		/* The other marks stay with the flow before them. */
		if (keeps_track(filter, track))
			keep_mark(filter, track, *mark);
		else if (!is_stopped(source))
			filter_write_mark(&filter->writer, *mark);
	}
	pending_take_mark(&source->pending, mark, &unused);
}

static void forget_blocks(void *self)
{
	struct flow_filter *filter = self;

	filter->verdicts.count = 0;
	filter_write_reset(&filter->writer);
}

void flow_filter_begin(struct flow_filter *filter, uint32_t stages, struct output *out)
{
	/* A shard's lead-in is filtered like the rest, but is no part of anyone's last branches. */
	static const struct flow_visitor visitors[] = {
		{ false, filter_steps, filter_mark, forget_blocks },
		{ true, filter_steps, filter_mark, forget_blocks },
	};
	const struct criteria *criteria = filter->criteria;

	filter->judges_blocks = criteria->binaries.count || criteria->symbols.count ||
				criteria->user != criteria->kernel;
	flow_reader_init(&filter->reader, stages, &visitors[!filter->branch_counts], filter);
	filter_writer_init(&filter->writer, &filter->reader, out);
}

bool flow_filter_writes(enum frame_type type)
{
	return type == FRAME_FLOW || type == FRAME_REGION || type == FRAME_TASK ||
	       type == FRAME_BLOCKS || type == FRAME_SPANS || type == FRAME_RESET;
}

struct error *flow_filter_add(struct flow_filter *filter, const struct frame *frame,
			      const struct record *record)
{
	if (frame->type == FRAME_TIMEBASE && record->timebase.timebase == TIMEBASE_NONE &&
	    filter->criteria->times.count)
		return error_new("the recording has no times to filter by");
	TRY(flow_read(&filter->reader, frame, record));
	if (frame->type == FRAME_TASK)
		filter_write_frame(&filter->writer, frame);
	else if (frame->type == FRAME_FLOW)
		flow_flush(&filter->writer.flow);
	return NULL;
}

void flow_filter_end(struct flow_filter *filter)
{
	filter_writer_finish(&filter->writer);
	flow_reader_free(&filter->reader);
	vec_free(&filter->sources);
	vec_free(&filter->verdicts);
}
