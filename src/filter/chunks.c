#include "filter/chunks.h"

enum fate {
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

static void filter_trace(const struct criteria *criteria, struct catalog *catalog,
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
		bytes[i] = (struct bytes){ next, runs[i].size };
	}
	header.piece_count = catalog->stages & STAGE_ORDER ? reschedule(trace, fates, pieces) : 0;
	trace_write(out, &header, runs, pieces, bytes);
}

struct error *filter_chunks(const struct criteria *criteria, struct catalog *catalog,
			    const struct frame *frame, const struct record *record,
			    struct output *out)
{
	struct trace trace;

	if (frame->type != FRAME_TRACE) {
		frame_copy(out, frame);
		return catalog_add(catalog, frame, record);
	}
	TRY(trace_parse(frame, catalog->stages & STAGE_ORDER, &trace));
	filter_trace(criteria, catalog, &trace, out);
	return NULL;
}
