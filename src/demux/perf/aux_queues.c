#include "demux/perf/aux_queues.h"

#include "demux/chunk.h"

#define MAX_QUEUES 65536
#define MAX_WAITING_RECORDS (1u << 21)
#define MAX_WAITING_SEGMENTS (1u << 20)
#define MAX_WAITING_BYTES (UINT64_C(4) << 30)

/* Far beyond any real offset or size, and far from overflow. */
#define MAX_OFFSET (INT64_C(1) << 60)

#define AUX_LOSS_FLAGS (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL | PERF_AUX_FLAG_COLLISION)
#define AUX_FLAG_RAW 0x100

/* A round visits every watched queue, so with very many of them only some rounds count. */
#define QUEUES_PER_ROUND 1024

/* perf pads each AUXTRACE record's bytes to a multiple of eight, and counts that in its size. */
#define MAX_PADDING 7

/* A record is a round behind its bytes at most; waiting longer costs only delay after a loss. */
#define MAX_WAIT_ROUNDS 4

/* How far a record is moved to keep the order, so that one with a damaged offset blocks none. */
#define MAX_OVERTAKEN 16

struct aux_record {
	int64_t start, end;
	uint64_t time;
	int32_t cpu, pid, tid;
	bool raw;
	bool lossy;	/* trace was lost after it */
	bool overwrite; /* snapshot mode: most bytes are never meant to be saved */
};

/* A slice of an AUXTRACE record's bytes, of which those from `next` on have no AUX record yet. */
struct aux_segment {
	int64_t start, next, end;
	int64_t sure_end; /* zeros from here on may be padding; the next bytes' offset will tell */
	bool last;	  /* of its AUXTRACE record */
	uint64_t serial, round;
	uint64_t after, before; /* when it was written; `before` is known at the end of its round */
	struct spilled bytes;	/* from `start` on */
};

struct aux_queue {
	int32_t owner; /* a CPU, or a thread */
	int32_t index; /* perf's number for it, or NONE */
	struct aux_queues *all;
	bool watched;
	FIFO(struct aux_record) records;
	FIFO(struct aux_segment) segments;
	struct aux_record recent; /* the last that was taken from `records` */
	bool has_recent, has_bytes;
	int64_t placed, received; /* the ends of the bytes that were passed on, and that came */
	int64_t reached;	  /* in the first record, once it is `begun` */
	bool begun;
	/* Open for the first record if that is begun, or else for unclaimed bytes. */
	struct chunk chunk;
};

static struct chunk_origin origin_of(const struct aux_queue *queue, const struct aux_record *record)
{
	return (struct chunk_origin){
		.time = record->time,
		.queue = queue->index,
		.cpu = record->cpu,
		.pid = record->pid,
		.tid = record->tid,
		.raw = record->raw,
		.one_thread = queue->all->per_thread,
	};
}

static void close_chunk(struct aux_queue *queue)
{
	if (queue->chunk.open)
		chunk_close(queue->all->demux, &queue->chunk, GAP_NONE, 0);
}

static void open_chunk(struct aux_queue *queue, const struct aux_record *record)
{
	struct chunk_origin origin = origin_of(queue, record);

	if (queue->chunk.open)
		return;
	origin.overwritten = record->overwrite && queue->reached > record->start;
	if (!record->raw)
		origin.skip = (uint64_t)(record->start - queue->reached) % FORMATTER_FRAME;
	chunk_open(queue->all->demux, &queue->chunk, &origin);
}

static void begin_record(struct aux_queue *queue, const struct aux_record *record)
{
	if (queue->begun)
		return;
	close_chunk(queue);
	queue->begun = true;
	queue->reached = record->start;

	/* The record can come so late that some of its bytes have been passed on without it. */
	if (queue->has_recent && queue->recent.end <= record->start &&
	    queue->placed > record->start)
		queue->reached = MIN(queue->placed, record->end);
}

/* The record's bytes up to `offset` will never come. */
static void skip_to(struct aux_queue *queue, const struct aux_record *record, int64_t offset)
{
	if (offset <= queue->reached)
		return;
	if (record->overwrite) {
		close_chunk(queue);
	} else {
		open_chunk(queue, record);
		chunk_close(queue->all->demux, &queue->chunk, GAP_MISSING,
			    (uint64_t)(offset - queue->reached));
	}
	queue->reached = offset;
}

/* Gives up on what the first record still waits for. */
static void drop_record(struct aux_queue *queue)
{
	const struct aux_record *record = &queue->records.items[queue->records.head];

	begin_record(queue, record);
	skip_to(queue, record, record->end);
	if (record->lossy && (queue->chunk.open || !record->overwrite)) {
		open_chunk(queue, record);
		chunk_close(queue->all->demux, &queue->chunk, GAP_TRUNCATED, 0);
	}
	close_chunk(queue);
	queue->recent = *record;
	queue->has_recent = true;
	queue->begun = false;
	queue->all->waiting_records--;
	fifo_pop(&queue->records);
}

static bool is_padding(struct bytes bytes)
{
	size_t ignored = count_leading(bytes, ETE_IGNORE);
	struct bytes rest = { bytes.data + ignored, bytes.size - ignored };

	return count_leading(rest, 0) == rest.size;
}

/* Bytes whose AUX record was lost are taken to have the format of the record next to them. */
static void place_unclaimed(struct aux_queue *queue, struct bytes bytes, uint64_t time)
{
	const struct aux_record *next = fifo_front(&queue->records);
	const struct aux_record *neighbour = queue->has_recent ? &queue->recent : next;

	if (!queue->chunk.open && is_padding(bytes))
		return;
	queue->all->demux->losses[neighbour ? LOSS_NO_AUX : LOSS_NO_FORMAT] += bytes.size;
	if (!neighbour)
		return;
	if (!queue->chunk.open) {
		struct chunk_origin origin = origin_of(queue, neighbour);

		origin.time = MAX(queue->recent.time,
				  next ? MIN(time, subtract_saturating(next->time, 1)) : time);
		if (!queue->all->per_thread)
			origin.pid = origin.tid = NONE;
		chunk_open(queue->all->demux, &queue->chunk, &origin);
	}
	chunk_feed(queue->all->demux, &queue->chunk, bytes);
}

/* Takes the segment's bytes up to `end`. `data` holds them from `start` on. */
static struct bytes take(struct aux_queue *queue, struct aux_segment *segment, const uint8_t *data,
			 int64_t end)
{
	struct bytes bytes = { data + (segment->next - segment->start),
			       (size_t)(end - segment->next) };

	segment->next = end;
	queue->placed = end;
	return bytes;
}

static void take_unclaimed(struct aux_queue *queue, struct aux_segment *segment,
			   const uint8_t *data, int64_t end)
{
	place_unclaimed(queue, take(queue, segment, data, end), segment->before);
	if (segment->last && end >= segment->sure_end)
		close_chunk(queue);
}

static void take_for_record(struct aux_queue *queue, struct aux_segment *segment,
			    const uint8_t *data, const struct aux_record *record)
{
	/* The kernel moves the buffer's head by whole records, so zeros that end one are real. */
	int64_t end = record->end <= segment->end ? record->end : segment->sure_end;

	begin_record(queue, record);
	if (segment->next < queue->reached) {
		segment->next = MIN(queue->reached, segment->end);
		return;
	}
	skip_to(queue, record, segment->next);
	open_chunk(queue, record);
	chunk_feed(queue->all->demux, &queue->chunk, take(queue, segment, data, end));
	queue->reached = end;
	if (end == record->end)
		drop_record(queue);
}

/* Passes on as much of the segment as the records so far account for. */
static void match(struct aux_queue *queue, struct aux_segment *segment, const uint8_t *data)
{
	const struct aux_record *record;

	while (segment->next < segment->sure_end && (record = fifo_front(&queue->records))) {
		if (record->end <= segment->next)
			drop_record(queue);
		else if (!queue->begun && segment->next < record->start)
			take_unclaimed(queue, segment, data, MIN(record->start, segment->sure_end));
		else
			take_for_record(queue, segment, data, record);
	}
}

/* The bytes of a segment that waits, until the next call; NULL if the spill has failed. */
static const uint8_t *load(struct aux_queues *all, const struct aux_segment *segment)
{
	if (!all->error && all->loaded_segment != segment->serial)
		all->error = spill_read(&all->demux->spill, segment->bytes,
					vec_reserve(&all->loaded, segment->bytes.size));
	all->loaded_segment = segment->serial;
	return all->error ? NULL : all->loaded.items;
}

static void drop_segment(struct aux_queue *queue)
{
	struct spilled bytes = queue->segments.items[queue->segments.head].bytes;

	queue->all->waiting_segments--;
	queue->all->waiting_bytes -= bytes.size;
	spill_drop(&queue->all->demux->spill, bytes);
	fifo_pop(&queue->segments);
}

static void match_waiting(struct aux_queue *queue)
{
	struct aux_segment *segment;
	const struct aux_record *record;

	while ((segment = fifo_front(&queue->segments))) {
		const uint8_t *data =
			fifo_length(&queue->records) ? load(queue->all, segment) : NULL;

		if (data)
			match(queue, segment, data);
		if (segment->next < segment->end)
			break;
		drop_segment(queue);
	}
	while ((record = fifo_front(&queue->records)) && record->start == record->end)
		drop_record(queue);
}

static void add_record(struct aux_queue *queue, const struct aux_record *record)
{
	size_t at = queue->records.count;
	size_t first =
		MAX(queue->records.head + queue->begun, subtract_saturating(at, MAX_OVERTAKEN));

	queue->all->waiting_records++;
	vec_push(&queue->records, *record);
	for (; at > first && queue->records.items[at - 1].start > record->start; at--)
		queue->records.items[at] = queue->records.items[at - 1];
	queue->records.items[at] = *record;
	match_waiting(queue);
}

/* The bytes that follow begin at `offset`, so any zeros from there on were padding. */
static void settle_padding(struct aux_queue *queue, int64_t offset)
{
	if (!fifo_length(&queue->segments))
		return;

	struct aux_segment *segment = vec_last(&queue->segments);

	segment->end = MAX(segment->sure_end, MIN(segment->end, offset));
	segment->sure_end = segment->end;
	queue->received = segment->end;
}

static int64_t count_possible_padding(struct bytes slice, bool snapshot)
{
	size_t zeros = count_trailing(slice, 0);

	return (int64_t)(snapshot ? zeros : MIN(zeros, MAX_PADDING));
}

/* `slice` ends with the segment's bytes. */
static void hold_segment(struct aux_queue *queue, struct aux_segment segment, struct bytes slice)
{
	struct aux_queues *all = queue->all;
	size_t size = (size_t)(segment.end - segment.next);

	if (!all->error && (all->waiting_segments == MAX_WAITING_SEGMENTS ||
			    all->waiting_bytes + size > MAX_WAITING_BYTES))
		all->error = error_new("too much trace waits for its AUX records; the limit is "
				       "%" PRIu64 " GiB in %u pieces",
				       MAX_WAITING_BYTES >> 30, MAX_WAITING_SEGMENTS);
	if (!all->error)
		all->error = spill_put(&all->demux->spill, (struct bytes){ 0 },
				       (struct bytes){ slice.data + slice.size - size, size },
				       &segment.bytes);
	if (all->error)
		return;
	segment.start = segment.next;
	segment.serial = ++all->segment_count;
	all->waiting_segments++;
	all->waiting_bytes += size;
	vec_push(&queue->segments, segment);
}

static void add_bytes(struct aux_queue *queue, int64_t offset, struct bytes slice, bool last)
{
	const struct aux_queues *all = queue->all;
	struct aux_segment segment = { .start = offset,
				       .next = offset,
				       .end = offset + (int64_t)slice.size,
				       .last = last,
				       .round = all->round,
				       .after = all->settled,
				       .before = UINT64_MAX };

	segment.sure_end = segment.end - (last ? count_possible_padding(slice, all->snapshot) : 0);
	settle_padding(queue, offset);
	match_waiting(queue);
	if (!all->snapshot)
		queue->placed = MIN(queue->placed, offset); /* the rest was padding */
	else if (queue->has_bytes)
		segment.next = MAX(segment.next, MAX(queue->received, queue->placed));
	if (segment.next >= segment.end)
		return;
	queue->has_bytes = true;
	queue->received = MAX(segment.next, segment.sure_end);
	if (!fifo_length(&queue->segments))
		match(queue, &segment, slice.data);
	if (segment.next < segment.end)
		hold_segment(queue, segment, slice);
	match_waiting(queue);
}

/* Bytes were written before the end of the round that brought them. */
static void date_new_segments(struct aux_queue *queue)
{
	for (size_t i = queue->segments.count;
	     i-- > queue->segments.head && queue->segments.items[i].before == UINT64_MAX;)
		queue->segments.items[i].before = queue->all->latest;
}

static void give_up_segment(struct aux_queue *queue, struct aux_segment *segment)
{
	const uint8_t *data = segment->next < segment->sure_end ? load(queue->all, segment) : NULL;

	if (data)
		take_unclaimed(queue, segment, data, segment->end);
	drop_segment(queue);
}

/* Returns a time that the queue's later chunks all follow. */
static uint64_t end_round(struct aux_queue *queue)
{
	const struct aux_record *record = fifo_front(&queue->records);
	struct aux_segment *segment;

	date_new_segments(queue);
	if (record)
		return subtract_saturating(record->time, 1);

	/* Until some record tells the format, the bytes could only be dropped. */
	while ((segment = fifo_front(&queue->segments)) && queue->has_recent &&
	       queue->all->round - segment->round >= MAX_WAIT_ROUNDS)
		give_up_segment(queue, segment);
	return segment && segment->next < segment->sure_end ? segment->after : UINT64_MAX;
}

void aux_queues_init(struct aux_queues *queues, struct demux *demux)
{
	*queues = (struct aux_queues){ .demux = demux, .by_owner = TABLE(struct aux_queue, owner) };
}

static struct error *too_many_queues(void)
{
	return error_new("more than %d AUX queues", MAX_QUEUES);
}

static struct error *find_queue(struct aux_queues *queues, int32_t owner, struct aux_queue **queue)
{
	*queue = table_get(&queues->by_owner, &owner);
	if (!(*queue)->all)
		**queue = (struct aux_queue){ .owner = owner, .index = NONE, .all = queues };
	return queues->by_owner.count > MAX_QUEUES ? too_many_queues() : NULL;
}

static bool is_idle(const struct aux_queue *queue)
{
	return !fifo_length(&queue->records) && !fifo_length(&queue->segments);
}

/* Ends a call that added to the queue. */
static struct error *watch(struct aux_queue *queue)
{
	struct aux_queues *all = queue->all;

	if (!queue->watched && !is_idle(queue)) {
		queue->watched = true;
		vec_push(&all->watched, queue->owner);
	}
	return all->error ? error_new("%s", all->error->message) : NULL;
}

/* A snapshot of a ring that is not full yet starts before offset 0. */
static int64_t signed_offset(uint64_t field)
{
	return MAX(-MAX_OFFSET, MIN((int64_t)field, MAX_OFFSET));
}

struct error *aux_queues_add_record(struct aux_queues *queues, const struct perf_aux *aux,
				    const struct perf_sample_id *sample)
{
	int64_t size = (int64_t)MIN(aux->size, MAX_OFFSET);
	struct aux_record record = {
		.time = sample->time,
		.cpu = sample->cpu,
		.pid = sample->pid,
		.tid = sample->tid,
		.raw = aux->flags & AUX_FLAG_RAW,
		.lossy = aux->flags & AUX_LOSS_FLAGS,
		.overwrite = aux->flags & PERF_AUX_FLAG_OVERWRITE,
	};
	struct aux_queue *queue;

	record.start = signed_offset(aux->offset) - (record.overwrite ? size : 0);
	record.end = record.start + size;
	queues->snapshot |= record.overwrite;
	TRY(find_queue(queues, queues->per_thread ? sample->tid : sample->cpu, &queue));
	add_record(queue, &record);
	if (queues->waiting_records > MAX_WAITING_RECORDS) {
		if (!record.overwrite)
			return error_new("more than %u AUX records wait for their trace",
					 MAX_WAITING_RECORDS);
		/*
		 * Snapshots can be hours apart, and then the oldest bytes were overwritten long
		 * ago.
		 */
		drop_record(queue);
	}
	return watch(queue);
}

struct error *aux_queues_begin_trace(struct aux_queues *queues, const struct perf_auxtrace *header)
{
	struct aux_queue *queue;

	queues->trace_owner = queues->per_thread ? header->tid : header->cpu;
	queues->trace_offset = signed_offset(header->offset);
	if (header->index >= MAX_QUEUES || header->index < NONE)
		return too_many_queues();
	TRY(find_queue(queues, queues->trace_owner, &queue));
	queue->index = header->index;
	return NULL;
}

struct error *aux_queues_add_trace(struct aux_queues *queues, struct bytes slice, bool last)
{
	struct aux_queue *queue = table_get(&queues->by_owner, &queues->trace_owner);

	add_bytes(queue, queues->trace_offset, slice, last);
	queues->trace_offset += (int64_t)slice.size;
	return watch(queue);
}

uint64_t aux_queues_end_round(struct aux_queues *queues)
{
	uint64_t time = queues->settled;
	size_t kept = 0;

	if (queues->round % (queues->watched.count / QUEUES_PER_ROUND + 1))
		return 0;
	vec_each(owner, &queues->watched) {
		struct aux_queue *queue = table_get(&queues->by_owner, owner);
		uint64_t bound = end_round(queue);

		time = MIN(time, bound);
		queue->watched = !is_idle(queue);
		if (queue->watched)
			queues->watched.items[kept++] = *owner;
	}
	queues->watched.count = kept;
	return time;
}

struct error *aux_queues_finish(struct aux_queues *queues)
{
	table_each(struct aux_queue, queue, &queues->by_owner) {
		date_new_segments(queue);
		while (fifo_length(&queue->records))
			drop_record(queue);
		for (struct aux_segment *segment; (segment = fifo_front(&queue->segments));)
			give_up_segment(queue, segment);
		close_chunk(queue);
		chunk_free(&queue->chunk);
		vec_free(&queue->records);
		vec_free(&queue->segments);
	}
	table_free(&queues->by_owner);
	vec_free(&queues->watched);
	vec_free(&queues->loaded);
	return queues->error;
}
