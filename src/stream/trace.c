#include "stream/trace.h"

#include "base/cursor.h"

_Static_assert(sizeof(struct run) == 56 && sizeof(struct piece) == 12, "as in cs-stream(5)");

/* The start of a payload. Its last two members are there only if it is `compact`. */
struct trace_prefix {
	uint16_t run_count, compact;
	uint32_t piece_count;
	uint64_t time, settled;
	uint32_t long_count, reserved;
};

#define PLAIN_PREFIX_SIZE offsetof(struct trace_prefix, long_count)

/* A piece of a compact schedule is a word of these fields, or LONG_PIECE and a struct piece. */
#define RUN_BITS 10
#define SIZE_BITS 7
#define DELAY_BITS 15
#define LONG_PIECE UINT32_MAX

/* A payload but for its runs' bytes. */
struct trace_parts {
	struct trace_prefix prefix;
	struct bytes parts[3];
	void *storage;
};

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

/* What the pieces so far say about a run. */
struct run_total {
	uint64_t bytes;
	uint32_t pieces;
	struct piece *last; /* if it lasts until the next; otherwise a dummy, or NULL before any */
};

static bool totals_fit(const struct trace *trace, const struct run_total *totals)
{
	for (size_t i = 0; i < trace->header.run_count; i++)
		if (!totals[i].last || totals[i].bytes != trace->runs[i].size)
			return false;
	return true;
}

/* Without `words`, every piece is long. Returns whether the schedule fits the runs. */
static bool expand_schedule(struct trace *trace, const uint32_t *words, const struct piece *longs,
			    size_t long_count)
{
	const size_t run_count = trace->header.run_count, count = trace->header.piece_count;
	autofree struct run_total *totals = xcalloc(run_count, sizeof(*totals));
	struct piece *pieces = vec_reserve(&trace->expanded, count), dummy = { 0 };
	uint32_t time = 0;

	for (size_t i = 0; i < count; i++) {
		uint32_t word = words ? words[i] : LONG_PIECE;
		struct piece piece = { word & ((1 << RUN_BITS) - 1),
				       word >> RUN_BITS & ((1 << SIZE_BITS) - 1),
				       time + (word >> (RUN_BITS + SIZE_BITS)), PIECE_OPEN };

		if (unlikely(word == LONG_PIECE)) {
			if (!long_count--)
				return false;
			piece = *longs++;
		}
		if (unlikely(piece.run >= run_count))
			return false;

		struct run_total *total = &totals[piece.run];

		time = piece.time;
		pieces[i] = piece;
		if (likely(total->last))
			total->last->span = time - total->last->time;
		total->last = unlikely(word == LONG_PIECE) ? &dummy : &pieces[i];
		total->bytes += piece_size(&piece);
		total->pieces++;
	}
	trace->piece_counts.count = 0;
	for (size_t i = 0; i < run_count; i++)
		vec_push(&trace->piece_counts, totals[i].pieces);
	trace->pieces = pieces;
	return totals_fit(trace, totals);
}

struct error *trace_parse(const struct frame *frame, bool ordered, struct trace *trace)
{
	struct cursor cursor = cursor_over(frame->payload.data, frame->payload.size);
	struct trace_prefix prefix = { 0 };
	size_t size = frame->payload.size >= 4 && load16(cursor.at + 2) ? sizeof(prefix)
									: PLAIN_PREFIX_SIZE;

	if (cursor_take(&cursor, size))
		memcpy(&prefix, frame->payload.data, size);
	if (cursor.overrun || prefix.run_count > TRACE_MAX_RUNS || prefix.compact > 1 ||
	    prefix.piece_count > TRACE_MAX_PIECES)
		return error_new("bad header in a trace frame");
	trace->header = (struct trace_header){ prefix.run_count, ordered ? prefix.piece_count : 0,
					       prefix.time, prefix.settled };
	trace->runs = cursor_take(&cursor, prefix.run_count * sizeof(struct run));

	size_t long_count = prefix.compact ? prefix.long_count : prefix.piece_count;
	const struct piece *longs = cursor_take(&cursor, long_count * sizeof(*longs));
	const uint32_t *words =
		prefix.compact ? cursor_take(&cursor, prefix.piece_count * sizeof(*words)) : NULL;

	trace->pieces = NULL;
	trace->bytes = cursor.at;
	for (size_t i = 0; i < prefix.run_count && !cursor.overrun; i++) {
		if (trace->runs[i].source >= MAX_SOURCES || trace->runs[i].gap >= GAP_COUNT)
			return error_new("bad run in a trace frame");
		cursor_take(&cursor, trace->runs[i].size);
	}
	if (cursor.overrun)
		return error_new("a trace frame is shorter than its runs");
	if (ordered && !expand_schedule(trace, words, longs, long_count))
		return error_new("a trace frame's schedule does not fit its runs");
	return NULL;
}

void trace_free(struct trace *trace)
{
	vec_free(&trace->expanded);
	vec_free(&trace->piece_counts);
}

/* Fills `words`, and the long pieces backwards from `longs`. Returns where those begin. */
static struct piece *compact_schedule(const struct piece *pieces, size_t count, uint32_t *words,
				      struct piece *longs)
{
	uint64_t next_times[1 << RUN_BITS]; /* of each run's following piece */

	memset(next_times, 0xff, sizeof(next_times));
	for (size_t i = count; i--;) {
		struct piece piece = pieces[i];
		uint32_t delay = piece.time - (i ? pieces[i - 1].time : 0);
		uint64_t *next_time = &next_times[piece.run & ((1 << RUN_BITS) - 1)];

		words[i] = piece.run | (uint32_t)piece.size << RUN_BITS |
			   delay << (RUN_BITS + SIZE_BITS);
		if (unlikely(piece.run >> RUN_BITS | piece.size >> SIZE_BITS |
				     delay >> DELAY_BITS ||
			     (uint64_t)piece.time + piece.span != *next_time ||
			     words[i] == LONG_PIECE)) {
			words[i] = LONG_PIECE;
			*--longs = piece;
		}
		if (likely(!(piece.run >> RUN_BITS)))
			*next_time = piece.time;
	}
	return longs;
}

/* The caller frees `storage`. */
static void lay_out(struct trace_parts *to, const struct trace_header *header,
		    const struct run *runs, const struct piece *pieces)
{
	size_t count = header->piece_count;
	struct piece *longs = xrealloc(NULL, count + 1, sizeof(*longs) + sizeof(uint32_t));
	struct piece *end = longs + count;
	uint32_t *words = (uint32_t *)end;

	to->storage = longs;
	longs = count ? compact_schedule(pieces, count, words, end) : end;
	to->prefix = (struct trace_prefix){ (uint16_t)header->run_count,
					    count != 0,
					    header->piece_count,
					    header->time,
					    header->settled,
					    (uint32_t)(end - longs),
					    0 };
	to->parts[0] = (struct bytes){ (const void *)&to->prefix,
				       count ? sizeof(to->prefix) : PLAIN_PREFIX_SIZE };
	to->parts[1] = (struct bytes){ (const void *)runs, header->run_count * sizeof(*runs) };
	to->parts[2] = (struct bytes){ (const void *)longs, (size_t)(end - longs) * sizeof(*longs) +
								    count * sizeof(*words) };
}

void trace_write(struct output *out, const struct trace_header *header, const struct run *runs,
		 const struct piece *pieces, const struct bytes *bytes)
{
	struct trace_parts start;
	struct bytes parts[ARRAY_SIZE(start.parts) + header->run_count];

	lay_out(&start, header, runs, pieces);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		parts[i] = i < ARRAY_SIZE(start.parts) ? start.parts[i]
						       : bytes[i - ARRAY_SIZE(start.parts)];
	frame_write(out, FRAME_TRACE, parts, ARRAY_SIZE(parts));
	free(start.storage);
}

void trace_encode(byte_vec *payload, const struct trace_header *header, const struct run *runs,
		  const struct piece *pieces, const struct bytes *bytes)
{
	struct trace_parts start;

	lay_out(&start, header, runs, pieces);
	for (size_t i = 0; i < ARRAY_SIZE(start.parts); i++)
		vec_append(payload, start.parts[i].data, start.parts[i].size);
	for (size_t i = 0; i < header->run_count; i++)
		vec_append(payload, bytes[i].data, bytes[i].size);
	free(start.storage);
}
