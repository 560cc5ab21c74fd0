#include "demux/chunk.h"

/* More than any packet ends with, and no more than begin an ETMv4 sync, so the rest is no fault. */
#define MAX_FINAL_ZEROS 11

void chunk_open(struct demux *demux, struct chunk *chunk, const struct chunk_origin *origin)
{
	chunk->open = true;
	chunk->origin = *origin;
	chunk->origin.time = run_writer_allowed_time(&demux->writer, origin->time);
	chunk->serial = ++demux->chunk_count;
	chunk->gap = GAP_NONE;
	chunk->truncated = false;
	chunk->deframer = DEFRAMER_START;
	chunk->parts.count = 0;
}

void chunk_free(struct chunk *chunk)
{
	vec_free(&chunk->parts);
}

static struct chunk_part *part_of(struct chunk *chunk, uint8_t id)
{
	vec_each(part, &chunk->parts)
		if (part->id == id)
			return part;
	vec_push(&chunk->parts, (struct chunk_part){ .id = id });
	return vec_last(&chunk->parts);
}

static void send_run(struct demux *demux, const struct chunk *chunk, struct chunk_part *part,
		     struct bytes bytes, uint64_t lost)
{
	const struct chunk_origin *origin = &chunk->origin;
	struct unrouted_run run = {
		.run = {
			.flags = part->size ? 0 : RUN_FIRST,
			.gap = (uint8_t)(part->size ? GAP_NONE : chunk->gap),
			.queue = origin->queue,
			.pid = origin->pid,
			.tid = origin->tid,
			.lost = (uint32_t)MIN(lost, UINT32_MAX),
			.chunk = chunk->serial,
			.offset = part->size,
			.before = origin->time,
		},
		.cpu = origin->cpu,
		.id = part->id,
		.one_thread = origin->one_thread,
	};

	router_send(&demux->router, &run, bytes);
	part->size += bytes.size;
}

/*
 * Zeros after the last packet are padding, or memory that was never written. But some may be that
 * packet's own, so a few are sent at once, and the rest only if more trace follows.
 */
static void send(struct demux *demux, const struct chunk *chunk, struct chunk_part *part,
		 struct bytes bytes)
{
	static const uint8_t zeros[4 * KIB];
	size_t end = bytes.size - count_trailing(bytes, 0);

	if (end) {
		uint64_t held =
			part->size ? part->held_zeros : MIN(part->held_zeros, MAX_FINAL_ZEROS);

		for (size_t size; (size = MIN(held, sizeof(zeros))); held -= size)
			send_run(demux, chunk, part, (struct bytes){ zeros, size }, 0);
		part->held_zeros = 0;
		part->zeros_allowed = MAX_FINAL_ZEROS;
	}

	size_t kept = MIN(bytes.size - end, part->zeros_allowed);

	part->zeros_allowed -= (uint8_t)kept;
	part->held_zeros += bytes.size - end - kept;
	if (end + kept)
		send_run(demux, chunk, part, (struct bytes){ bytes.data, end + kept }, 0);
}

/* The bytes after a gap are a new chunk in the stream. */
static void begin_gap(struct demux *demux, struct chunk *chunk, enum gap gap)
{
	/* The kernel tells of one wrap twice: with a barrier, and with a flag. */
	if (gap == GAP_TRUNCATED && !chunk->truncated) {
		chunk->truncated = true;
		demux->truncations++;
	}
	chunk->serial = ++demux->chunk_count;
	chunk->gap = gap;
	vec_each(part, &chunk->parts)
		*part = (struct chunk_part){ .id = part->id };
}

/* Zeros are memory that was never written, and so no loss. */
static void drop_without_id(struct demux *demux, const struct chunk *chunk, struct bytes bytes)
{
	if (!chunk->origin.overwritten && count_leading(bytes, 0) < bytes.size)
		demux->losses[LOSS_NO_ID] += bytes.size;
}

static bool names_source(const struct source_table *sources, uint8_t id, struct bytes bytes)
{
	return bytes.size && ((id != ID_PADDING && id < ID_FIRST_RESERVED) ||
			      (sources->legacy_users[id] && !sources_any_confirmed(sources)));
}

static void send_deframed(struct demux *demux, struct chunk *chunk)
{
	for (size_t i = 0; i < demux->deframed.id_count; i++) {
		uint8_t id = demux->deframed.ids[i];
		struct bytes bytes = deframed_bytes(&demux->deframed, id);

		if (id == ID_UNKNOWN && chunk->origin.keeps_unnamed)
			send(demux, chunk, part_of(chunk, ID_OF_CPU), bytes);
		else if (id == ID_UNKNOWN)
			drop_without_id(demux, chunk, bytes);
		else if (names_source(&demux->sources, id, bytes))
			send(demux, chunk, part_of(chunk, id), bytes);
		else if (id >= ID_FIRST_RESERVED)
			demux->losses[LOSS_RESERVED_ID] += bytes.size;
	}
	deframed_clear(&demux->deframed);
}

static size_t count_sources(const struct demux *demux)
{
	size_t count = 0;

	for (size_t i = 0; i < demux->deframed.id_count; i++) {
		uint8_t id = demux->deframed.ids[i];

		count += id != ID_UNKNOWN &&
			 names_source(&demux->sources, id, deframed_bytes(&demux->deframed, id));
	}
	return count;
}

/* Goes from one trace ID to the next, so that the runs are in the order of their bytes. */
static void feed_in_sink_order(struct demux *demux, struct chunk *chunk, struct bytes slice)
{
	while (slice.size) {
		struct bytes span = { slice.data, deframer_span_to_id(&chunk->deframer, slice) };

		slice = (struct bytes){ slice.data + span.size, slice.size - span.size };

		bool barrier = deframe(&chunk->deframer, &span, &demux->deframed);

		send_deframed(demux, chunk);
		if (barrier)
			begin_gap(demux, chunk, GAP_TRUNCATED);
	}
}

static void feed_formatted(struct demux *demux, struct chunk *chunk, struct bytes slice)
{
	while (slice.size) {
		struct deframer deframer = chunk->deframer;
		struct bytes rest = slice;
		bool barrier = deframe(&deframer, &rest, &demux->deframed);

		if (demux->keeps_sink_order && count_sources(demux) > 1) {
			deframed_clear(&demux->deframed);
			feed_in_sink_order(demux, chunk, slice);
			return;
		}
		chunk->deframer = deframer;
		slice = rest;
		send_deframed(demux, chunk);
		if (barrier)
			begin_gap(demux, chunk, GAP_TRUNCATED);
	}
}

static void feed_raw(struct demux *demux, struct chunk *chunk, struct bytes slice)
{
	if (chunk->parts.count || count_leading(slice, ETE_IGNORE) < slice.size)
		send(demux, chunk, part_of(chunk, ID_OF_CPU), slice);
}

void chunk_feed(struct demux *demux, struct chunk *chunk, struct bytes bytes)
{
	size_t skipped = MIN(bytes.size, chunk->origin.skip);

	chunk->origin.skip -= (uint8_t)skipped;
	for (size_t at = skipped; at < bytes.size; at += DEFRAME_SLICE) {
		struct bytes slice = { bytes.data + at, MIN(bytes.size - at, DEFRAME_SLICE) };

		if (chunk->origin.raw)
			feed_raw(demux, chunk, slice);
		else
			feed_formatted(demux, chunk, slice);
	}
}

/* Empty runs carry the gap for the sources that have no bytes after it. */
static void mark_gap(struct demux *demux, struct chunk *chunk, uint64_t lost)
{
	if (!chunk->parts.count)
		part_of(chunk, ID_OF_CPU);
	vec_each(part, &chunk->parts) {
		if (part->size)
			continue;
		send_run(demux, chunk, part, (struct bytes){ 0 }, lost);
		lost = 0;
	}
}

void chunk_close(struct demux *demux, struct chunk *chunk, enum gap gap, uint64_t lost)
{
	drop_without_id(demux, chunk,
			(struct bytes){ chunk->deframer.partial, chunk->deframer.partial_size });
	if (gap)
		begin_gap(demux, chunk, gap);
	if (chunk->gap)
		mark_gap(demux, chunk, lost);
	demux->missing_bytes = add_saturating(demux->missing_bytes, lost);
	chunk->open = false;
}
