#include "demux/perf/preamble.h"

#define BLOCK_SIZE MIB

/* Bounds the memory for an input in which no metadata ever comes. */
#define MAX_CHANGED (1u << 21)

struct logged_header {
	uint32_t type, misc, size;
};

struct record_subject {
	struct subject_key {
		uint64_t task, address;
	} key;
};

void preamble_init(struct preamble *preamble, struct spill *spill)
{
	*preamble =
		(struct preamble){ .spill = spill, .changed = TABLE(struct record_subject, key) };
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
	table_free(&preamble->changed);
}

/* What a record describes: an address of a process, or a thread's name. */
static bool find_subject(const struct perf_record *record, struct subject_key *key)
{
	struct cursor cursor = cursor_in(record->body);
	uint32_t pid = cursor_u32(&cursor), tid = cursor_u32(&cursor);

	if (record->type == PERF_RECORD_COMM)
		*key = (struct subject_key){ tid, UINT64_MAX };
	else
		*key = (struct subject_key){ pid, cursor_u64(&cursor) };
	return record->type == PERF_RECORD_COMM || record->type == PERF_RECORD_MMAP ||
	       record->type == PERF_RECORD_MMAP2;
}

struct error *preamble_add(struct preamble *preamble, const struct perf_record *record,
			   enum preamble_part part)
{
	struct record_log *log = part == SYNTHESIZED_TAIL ? &preamble->tail : &preamble->rest;
	struct logged_header header = { record->type, record->misc, (uint32_t)record->body.size };
	struct subject_key key;
	struct spilled block;

	/*
	 * The tail stands for the recording's start, so what changed since then is left out.
	 */
	if (find_subject(record, &key)) {
		if (part == BEFORE_METADATA && preamble->changed.count < MAX_CHANGED)
			table_get(&preamble->changed, &key);
		if (part == SYNTHESIZED_TAIL && table_find(&preamble->changed, &key))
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
