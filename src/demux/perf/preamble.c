#include "demux/perf/preamble.h"

#define BLOCK_SIZE MIB

/* Bounds the memory for an input in which no metadata ever comes. */
#define MAX_MAPPED (1u << 21)

struct logged_header {
	uint32_t type, misc, size;
};

struct mapped_place {
	struct mapped_key {
		uint64_t pid, start;
	} key;
};

void preamble_init(struct preamble *preamble, struct spill *spill)
{
	*preamble = (struct preamble){ .spill = spill, .mapped = TABLE(struct mapped_place, key) };
}

static void free_log(struct record_log *log, struct spill *spill)
{
	vec_each(block, &log->blocks)
		spill_drop(spill, *block);
	vec_free(&log->blocks);
	vec_free(&log->last_block);
}

void preamble_free(struct preamble *preamble)
{
	free_log(&preamble->tail, preamble->spill);
	free_log(&preamble->rest, preamble->spill);
	table_free(&preamble->mapped);
}

static bool find_place(const struct perf_record *record, struct mapped_key *key)
{
	struct cursor cursor = cursor_in(record->body);

	key->pid = (uint32_t)cursor_u64(&cursor); /* without the TID */
	key->start = cursor_u64(&cursor);
	return record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2;
}

struct error *preamble_add(struct preamble *preamble, const struct perf_record *record,
			   enum preamble_part part)
{
	struct record_log *log = part == SYNTHESIZED_TAIL ? &preamble->tail : &preamble->rest;
	struct logged_header header = { record->type, record->misc, (uint32_t)record->body.size };
	struct mapped_key key;
	struct spilled block;

	/* A map that was made during the recording was not there at its start, as the tail's are.
	 */
	if (find_place(record, &key)) {
		if (part == BEFORE_METADATA && preamble->mapped.count < MAX_MAPPED)
			table_get(&preamble->mapped, &key);
		if (part == SYNTHESIZED_TAIL && table_find(&preamble->mapped, &key))
			return NULL;
	}
	vec_append(&log->last_block, &header, sizeof(header));
	vec_append(&log->last_block, record->body.data, record->body.size);
	preamble->size += sizeof(header) + record->body.size;
	if (log->last_block.count < BLOCK_SIZE)
		return NULL;
	TRY(spill_put(preamble->spill, (struct bytes){ 0 },
		      (struct bytes){ log->last_block.items, log->last_block.count }, &block));
	vec_push(&log->blocks, block);
	log->last_block.count = 0;
	return NULL;
}

struct record_taker {
	struct error *(*take)(void *self, const struct perf_record *record);
	void *self;
};

static struct error *replay_block(struct cursor cursor, struct record_taker taker)
{
	while (cursor.left) {
		struct perf_record record;

		record.type = cursor_u32(&cursor);
		record.misc = (uint16_t)cursor_u32(&cursor);
		record.body.size = cursor_u32(&cursor);
		record.body.data = cursor_take(&cursor, record.body.size);
		TRY(taker.take(taker.self, &record));
	}
	return NULL;
}

static struct error *replay_log(const struct record_log *log, struct spill *spill,
				struct record_taker taker)
{
	vec_each(block, &log->blocks) {
		autofree uint8_t *bytes = xrealloc(NULL, block->size, 1);

		TRY(spill_read(spill, *block, bytes));
		TRY(replay_block(cursor_over(bytes, block->size), taker));
	}
	return replay_block(cursor_over(log->last_block.items, log->last_block.count), taker);
}

struct error *preamble_replay(struct preamble *preamble,
			      struct error *(*take)(void *self, const struct perf_record *record),
			      void *self)
{
	struct record_taker taker = { take, self };

	TRY(replay_log(&preamble->tail, preamble->spill, taker));
	return replay_log(&preamble->rest, preamble->spill, taker);
}
