#include "stream/trace.h"

#include "base/cursor.h"

_Static_assert(sizeof(struct run) == 56 && sizeof(struct piece) == 12, "as in cs-stream(5)");

const char *const gap_names[GAP_COUNT] = {
	[GAP_NONE] = "none",
	[GAP_TRUNCATED] = "truncated",
	[GAP_MISSING] = "missing",
	[GAP_NO_METADATA] = "no-metadata",
	[GAP_UNSYNCED] = "unsynced",
	[GAP_OVERFLOW] = "overflow",
	[GAP_BAD_PACKET] = "bad-packet",
	[GAP_UNREADABLE] = "unreadable",
	[GAP_AMBIGUOUS] = "ambiguous",
	[GAP_LEVEL] = "level",
	[GAP_IMPOSSIBLE] = "impossible",
	[GAP_FILTERED] = "filtered",
};

static bool schedule_fits(const struct trace *trace)
{
	uint32_t run_count = trace->header.run_count;
	autofree struct {
		uint64_t bytes;
		bool seen;
	} *scheduled = xcalloc(run_count, sizeof(*scheduled));

	for (size_t i = 0; i < trace->header.piece_count; i++) {
		const struct piece *piece = &trace->pieces[i];

		if (piece->run >= run_count)
			return false;
		scheduled[piece->run].bytes += piece_size(piece);
		scheduled[piece->run].seen = true;
	}
	for (size_t i = 0; i < run_count; i++)
		if (!scheduled[i].seen || scheduled[i].bytes != trace->runs[i].size)
			return false;
	return true;
}

struct error *trace_parse(const struct frame *frame, bool ordered, struct trace *trace)
{
	struct cursor cursor = cursor_over(frame->payload.data, frame->payload.size);
	const struct trace_header *header = cursor_take(&cursor, sizeof(*header));

	if (!header || header->run_count > TRACE_MAX_RUNS)
		return error_new("bad header in a trace frame");
	trace->header = *header;
	trace->runs = cursor_take(&cursor, header->run_count * sizeof(struct run));
	trace->pieces = cursor_take(&cursor, header->piece_count * sizeof(struct piece));
	trace->bytes = cursor.at;
	for (size_t i = 0; i < header->run_count && !cursor.overrun; i++) {
		if (trace->runs[i].source >= MAX_SOURCES || trace->runs[i].gap >= GAP_COUNT)
			return error_new("bad run in a trace frame");
		cursor_take(&cursor, trace->runs[i].size);
	}
	if (cursor.overrun)
		return error_new("a trace frame is shorter than its runs");
	if (ordered && !schedule_fits(trace))
		return error_new("a trace frame's schedule does not fit its runs");
	return NULL;
}

void trace_free(struct trace *trace)
{
	vec_free(&trace->expanded);
}

void trace_write(struct output *out, const struct trace_header *header, const struct run *runs,
		 const struct piece *pieces, const struct bytes *bytes)
{
	struct bytes parts[3 + header->run_count];

	parts[0] = (struct bytes){ (const void *)header, sizeof(*header) };
	parts[1] = (struct bytes){ (const void *)runs, header->run_count * sizeof(*runs) };
	parts[2] = (struct bytes){ (const void *)pieces, header->piece_count * sizeof(*pieces) };
	for (size_t i = 0; i < header->run_count; i++)
		parts[3 + i] = bytes[i];
	frame_write(out, FRAME_TRACE, parts, 3 + header->run_count);
}
