#include "filter/filter.h"

enum run_fate {
	RUN_KEPT,
	RUN_EMPTIED,
	RUN_SCHEDULED /* emptied, and given the one piece that every run needs */
};

static void empty_run(struct run *run)
{
	run->size = run->lost = 0;
	run->gap = run->flags & RUN_FIRST ? GAP_FILTERED : GAP_NONE;
}

/* Returns how many pieces are left. */
static uint32_t reschedule(const struct trace *trace, uint8_t *fates, struct piece *pieces)
{
	uint32_t count = 0;

	for (size_t i = 0; i < trace->header.piece_count; i++) {
		struct piece piece = trace->pieces[i];

		if (fates[piece.run] == RUN_SCHEDULED)
			continue;
		if (fates[piece.run] == RUN_EMPTIED) {
			fates[piece.run] = RUN_SCHEDULED;
			piece.size = 0;
		}
		pieces[count++] = piece;
	}
	return count;
}

/* A chunk that is removed stays as an empty one, with a gap. */
static void filter_trace(struct criteria *criteria, struct catalog *catalog,
			 const struct trace *trace, struct output *out)
{
	struct trace_header header = trace->header;
	autofree struct run *runs = xmemdup(trace->runs, header.run_count * sizeof(*runs));
	autofree struct piece *pieces = xcalloc(header.piece_count, sizeof(*pieces));
	autofree struct bytes *bytes = xcalloc(header.run_count, sizeof(*bytes));
	autofree uint8_t *fates = xcalloc(header.run_count, sizeof(*fates));
	const uint8_t *next = trace->bytes;

	for (size_t i = 0; i < header.run_count; next += trace->runs[i++].size) {
		if (!wants_cpu(criteria, catalog_source(catalog, runs[i].source)->cpu)) {
			empty_run(&runs[i]);
			fates[i] = RUN_EMPTIED;
		}
		criteria->kept_any |= fates[i] == RUN_KEPT;
		bytes[i] = (struct bytes){ next, runs[i].size };
	}
	header.piece_count = catalog->stages & STAGE_ORDER ? reschedule(trace, fates, pieces) : 0;
	trace_write(out, &header, runs, pieces, bytes);
}

static struct error *take_undecoded(struct filter *filter, const struct frame *frame,
				    const struct record *record)
{
	CLEANUP(trace_free) struct trace trace = { 0 };

	if (frame->type != FRAME_TRACE) {
		frame_copy(filter->out, frame);
		return catalog_add(&filter->catalog, frame, record);
	}
	TRY(trace_parse(frame, filter->catalog.stages & STAGE_ORDER, &trace));
	filter_trace(&filter->criteria, &filter->catalog, &trace, filter->out);
	return NULL;
}

static struct error *begin(void *self, uint32_t stages)
{
	struct filter *filter = self;

	filter->decoded = stages & STAGE_DECODE;
	filter->flow = (struct flow_filter){ .criteria = &filter->criteria,
					     .functions = &filter->functions };
	if (filter->criteria.last)
		return last_begin(&filter->last, &filter->flow, stages);
	if (filter->decoded)
		flow_filter_begin(&filter->flow, stages, filter->out);
	else
		catalog_init(&filter->catalog, stages);
	return NULL;
}

static struct error *take_frame(void *self, const struct frame *frame, const struct record *record)
{
	struct filter *filter = self;

	if (!filter->decoded)
		return take_undecoded(filter, frame, record);
	TRY(flow_filter_add(&filter->flow, frame, record));
	if (!flow_filter_writes(frame->type))
		frame_copy(filter->out, frame);
	return filter->criteria.last ? last_add(&filter->last, frame) : NULL;
}

static struct error *end(void *self, UNUSED enum status status)
{
	struct filter *filter = self;

	if (filter->criteria.last)
		return last_end(&filter->last, filter->out);
	if (filter->decoded)
		flow_filter_end(&filter->flow);
	else
		catalog_free(&filter->catalog);
	return NULL;
}

void filter_finish(struct filter *filter, bool inputs_are_whole)
{
	if (inputs_are_whole)
		criteria_warn(&filter->criteria, &filter->functions);
	criteria_free(&filter->criteria);
	functions_free(&filter->functions);
}

struct stream_handler filter_handler(const struct filter *filter)
{
	return (struct stream_handler){ .needs = criteria_needs(&filter->criteria),
					.adds = STAGE_FILTER,
					.rearranges = true,
					.begin = begin,
					.frame = take_frame,
					.end = end };
}
