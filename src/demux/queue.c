#include "demux/queue.h"

/* perf pads each AUXTRACE record's bytes to a multiple of eight, and counts that in its size. */
#define MAX_PADDING 7

/* A record is a round behind its bytes at most; waiting longer costs only delay after a loss. */
#define PATIENCE_ROUNDS 4

/* How far a record is moved to keep the order, so that one with a damaged offset blocks none. */
#define MAX_OVERTAKEN 16

static struct chunk_origin origin_of(const struct queue *queue, const struct aux_record *record)
{
	return (struct chunk_origin){
		.time = record->time,
		.queue = queue->index,
		.cpu = record->cpu,
		.pid = record->pid,
		.tid = record->tid,
		.raw = record->raw,
		.one_thread = queue->per_thread,
	};
}

static void close_chunk(struct demux *demux, struct queue *queue)
{
	if (queue->chunk.open)
		chunk_close(demux, &queue->chunk, GAP_NONE, 0);
}

static void open_chunk(struct demux *demux, struct queue *queue, const struct aux_record *record)
{
	struct chunk_origin origin = origin_of(queue, record);

	if (queue->chunk.open)
		return;
	origin.overwritten = record->overwrite && queue->reached > record->start;
	if (!record->raw)
		origin.skip = (uint64_t)(record->start - queue->reached) % FORMATTER_FRAME;
	chunk_open(demux, &queue->chunk, &origin);
}

static void begin_record(struct demux *demux, struct queue *queue, const struct aux_record *record)
{
	if (queue->begun)
		return;
	close_chunk(demux, queue);
	queue->begun = true;
	queue->reached = record->start;

	/* It can come so late that some of its bytes have been passed on without it. */
	if (queue->has_recent && queue->recent.end <= record->start &&
	    queue->placed > record->start)
		queue->reached = MIN(queue->placed, record->end);
}

/* The record's bytes up to `offset` will never come. */
static void skip_to(struct demux *demux, struct queue *queue, const struct aux_record *record,
		    int64_t offset)
{
	if (offset <= queue->reached)
		return;
	if (record->overwrite) {
		close_chunk(demux, queue);
	} else {
		open_chunk(demux, queue, record);
		chunk_close(demux, &queue->chunk, GAP_MISSING, (uint64_t)(offset - queue->reached));
	}
	queue->reached = offset;
}

void queue_drop_record(struct demux *demux, struct queue *queue)
{
	const struct aux_record *record = &queue->records.items[queue->records.head];

	begin_record(demux, queue, record);
	skip_to(demux, queue, record, record->end);
	if (record->lossy && (queue->chunk.open || !record->overwrite)) {
		open_chunk(demux, queue, record);
		chunk_close(demux, &queue->chunk, GAP_TRUNCATED, 0);
	}
	close_chunk(demux, queue);
	queue->recent = *record;
	queue->has_recent = true;
	queue->begun = false;
	fifo_pop(&queue->records);
}

static bool is_padding(struct bytes bytes)
{
	size_t ignored = count_leading(bytes, ETE_IGNORE);
	struct bytes rest = { bytes.data + ignored, bytes.size - ignored };

	return count_leading(rest, 0) == rest.size;
}

/* Orphans are bytes whose record was lost. They are taken to be like a neighbour's. */
static void place_orphans(struct demux *demux, struct queue *queue, struct bytes bytes,
			  uint64_t time)
{
	const struct aux_record *next = fifo_front(&queue->records);
	const struct aux_record *neighbour = queue->has_recent ? &queue->recent : next;

	if (!queue->chunk.open && is_padding(bytes))
		return;
	demux->losses[neighbour ? LOSS_NO_AUX : LOSS_NO_FORMAT] += bytes.size;
	if (!neighbour)
		return;
	if (!queue->chunk.open) {
		struct chunk_origin origin = origin_of(queue, neighbour);

		origin.time = MAX(queue->recent.time,
				  next ? MIN(time, subtract_saturating(next->time, 1)) : time);
		if (!queue->per_thread)
			origin.pid = origin.tid = NONE;
		chunk_open(demux, &queue->chunk, &origin);
	}
	chunk_feed(demux, &queue->chunk, bytes);
}

/* Takes the segment's bytes up to `end`. `data` holds them from `stashed_from` on. */
static struct bytes take(struct queue *queue, struct segment *segment, const uint8_t *data,
			 int64_t end)
{
	struct bytes bytes = { data + (segment->next - segment->stashed_from),
			       (size_t)(end - segment->next) };

	segment->next = end;
	queue->placed = end;
	return bytes;
}

static void take_orphans(struct demux *demux, struct queue *queue, struct segment *segment,
			 const uint8_t *data, int64_t end)
{
	place_orphans(demux, queue, take(queue, segment, data, end), segment->arrival.latest);
	if (segment->last && end >= segment->sure_end)
		close_chunk(demux, queue);
}

static void take_for_record(struct demux *demux, struct queue *queue, struct segment *segment,
			    const uint8_t *data, const struct aux_record *record)
{
	/* The kernel moves the buffer's head by whole records, so zeros that end one are real. */
	int64_t end = record->end <= segment->end ? record->end : segment->sure_end;

	begin_record(demux, queue, record);
	if (segment->next < queue->reached) {
		segment->next = MIN(queue->reached, segment->end);
		return;
	}
	skip_to(demux, queue, record, segment->next);
	open_chunk(demux, queue, record);
	chunk_feed(demux, &queue->chunk, take(queue, segment, data, end));
	queue->reached = end;
	if (end == record->end)
		queue_drop_record(demux, queue);
}

/* Passes on as much of the segment as the records so far account for. */
static void match(struct demux *demux, struct queue *queue, struct segment *segment,
		  const uint8_t *data)
{
	const struct aux_record *record;

	while (segment->next < segment->sure_end && (record = fifo_front(&queue->records))) {
		if (record->end <= segment->next)
			queue_drop_record(demux, queue);
		else if (!queue->begun && segment->next < record->start)
			take_orphans(demux, queue, segment, data,
				     MIN(record->start, segment->sure_end));
		else
			take_for_record(demux, queue, segment, data, record);
	}
}

static void drop_segment(struct demux *demux, struct queue *queue)
{
	stash_drop(&demux->stash, &queue->segments.items[queue->segments.head].stashed);
	fifo_pop(&queue->segments);
}

static void match_waiting(struct demux *demux, struct queue *queue)
{
	struct segment *segment;
	const struct aux_record *record;

	while ((segment = fifo_front(&queue->segments))) {
		if (fifo_length(&queue->records))
			match(demux, queue, segment, stash_get(&demux->stash, &segment->stashed));
		if (segment->next < segment->end)
			break;
		drop_segment(demux, queue);
	}
	while ((record = fifo_front(&queue->records)) && record->start == record->end)
		queue_drop_record(demux, queue);
}

void queue_add_record(struct demux *demux, struct queue *queue, const struct aux_record *record)
{
	size_t at = queue->records.count;
	size_t first =
		MAX(queue->records.head + queue->begun, subtract_saturating(at, MAX_OVERTAKEN));

	vec_push(&queue->records, *record);
	for (; at > first && queue->records.items[at - 1].start > record->start; at--)
		queue->records.items[at] = queue->records.items[at - 1];
	queue->records.items[at] = *record;
	match_waiting(demux, queue);
}

/* The bytes that follow begin at `offset`, so any zeros from there on were padding. */
static void settle_padding(struct queue *queue, int64_t offset)
{
	if (!fifo_length(&queue->segments))
		return;

	struct segment *segment = vec_last(&queue->segments);

	segment->end = MAX(segment->sure_end, MIN(segment->end, offset));
	segment->sure_end = segment->end;
	queue->received = segment->end;
}

static size_t count_possible_padding(struct aux_bytes slice, bool snapshot)
{
	size_t limit = snapshot ? slice.bytes.size : MIN(slice.bytes.size, MAX_PADDING);
	size_t count = 0;

	while (slice.last && count < limit && !slice.bytes.data[slice.bytes.size - 1 - count])
		count++;
	return count;
}

void queue_add_bytes(struct demux *demux, struct queue *queue, struct aux_bytes slice,
		     bool snapshot, const struct moment *now)
{
	struct segment segment = {
		.next = slice.offset,
		.end = slice.offset + (int64_t)slice.bytes.size,
		.last = slice.last,
		.arrival = { now->round, UINT64_MAX, now->settled },
		.stashed_from = slice.offset,
	};

	segment.sure_end = segment.end - (int64_t)count_possible_padding(slice, snapshot);
	settle_padding(queue, slice.offset);
	match_waiting(demux, queue);
	if (!snapshot)
		queue->placed = MIN(queue->placed, slice.offset); /* the rest was padding */
	else if (queue->has_bytes)
		segment.next = MAX(segment.next, MAX(queue->received, queue->placed));
	if (segment.next >= segment.end)
		return;
	queue->has_bytes = true;
	queue->received = MAX(segment.next, segment.sure_end);
	if (!fifo_length(&queue->segments))
		match(demux, queue, &segment, slice.bytes.data);
	if (segment.next < segment.end) {
		struct bytes rest = { slice.bytes.data + (segment.next - slice.offset),
				      (size_t)(segment.end - segment.next) };

		segment.stashed_from = segment.next;
		segment.stashed = stash_put(&demux->stash, rest);
		vec_push(&queue->segments, segment);
	}
	match_waiting(demux, queue);
}

/* Bytes were written before the end of the round that brought them. */
static void date_new_segments(struct queue *queue, const struct moment *now)
{
	for (size_t i = queue->segments.count; i-- > queue->segments.head;) {
		struct moment *arrival = &queue->segments.items[i].arrival;

		if (arrival->latest != UINT64_MAX)
			break;
		arrival->latest = now->latest;
	}
}

static void give_up_segment(struct demux *demux, struct queue *queue, struct segment *segment)
{
	if (segment->next < segment->sure_end)
		take_orphans(demux, queue, segment, stash_get(&demux->stash, &segment->stashed),
			     segment->end);
	drop_segment(demux, queue);
}

uint64_t queue_end_round(struct demux *demux, struct queue *queue, const struct moment *now)
{
	const struct aux_record *record = fifo_front(&queue->records);
	struct segment *segment;

	date_new_segments(queue, now);
	if (record)
		return subtract_saturating(record->time, 1);

	/* Until some record tells the format, the bytes could only be dropped. */
	while ((segment = fifo_front(&queue->segments)) && queue->has_recent &&
	       now->round - segment->arrival.round >= PATIENCE_ROUNDS)
		give_up_segment(demux, queue, segment);
	return segment && segment->next < segment->sure_end ? segment->arrival.settled : UINT64_MAX;
}

void queue_finish(struct demux *demux, struct queue *queue, const struct moment *now)
{
	struct segment *segment;

	date_new_segments(queue, now);
	while (fifo_length(&queue->records))
		queue_drop_record(demux, queue);
	while ((segment = fifo_front(&queue->segments)))
		give_up_segment(demux, queue, segment);
	close_chunk(demux, queue);
	chunk_free(&queue->chunk);
	vec_free(&queue->records);
	vec_free(&queue->segments);
}
