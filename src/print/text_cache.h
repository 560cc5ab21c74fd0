/*
 * A program runs the same instructions over and over, so each part of a line is formatted once,
 * into the formatter's row, and from then on only copied.
 */
#pragma once

#include "print/style.h"

/* A span of the formatter's row, valid until the cache is emptied. A zeroed one is empty. */
struct cached_text {
	uint32_t start; /* 0 until it has been formatted */
	uint32_t size;
};

enum line_part {
	/* A block has one of each */
	PART_BRANCH_FROM, /* a branch from its end */
	PART_BRANCH_TO,	  /* a branch to it */
	PART_RANGE,	  /* a range */
	PART_EXTENT,

	/* and each of its instructions one of these */
	PART_INSTRUCTION,
	PART_SOURCE,
	PART_CODE,
	PART_END
};

#define BLOCK_PARTS PART_INSTRUCTION
#define INSTRUCTION_PARTS (PART_END - BLOCK_PARTS)

struct block_texts {
	struct cached_text parts[BLOCK_PARTS];
	uint32_t first; /* the index of its instructions' parts, or 0 before any is kept */
};

/* A line up to its time, and what follows that. */
struct line_head {
	struct actor actor;
	struct cached_text opening, trace_id;
};

struct text_cache {
	struct formatter fmt;
	const struct style *style;
	struct cached_text closing;
	VEC(struct block_texts) blocks; /* by ID, as far as they have been asked for */

	/* private */
	VEC(struct line_head) heads; /* by source, and kind of sample */
	struct cached_text events[BRANCH_FLAGS_END + 1];
	VEC(struct cached_text) instructions;
	uint64_t time, origin;
	struct cached_text time_text;
};

/* This much can be read from the start of any text. */
#define TEXT_SLACK 128

/* Runs a statement that appends to the formatter's row, and yields what it wrote. */
#define FORMATTED(cache, statement)                                                                \
	({                                                                                         \
		byte_vec *bytes = &(cache)->fmt.row.text;                                          \
		size_t start = bytes->count;                                                       \
		statement;                                                                         \
		(void)vec_reserve(bytes, TEXT_SLACK);                                              \
		(struct cached_text){ (uint32_t)start, (uint32_t)(bytes->count - start) };         \
	})

/* For the text last formatted, when it is not worth keeping. */
static inline void text_cache_drop(struct text_cache *cache, struct cached_text text)
{
	cache->fmt.row.text.count = text.start;
}

/* Forgets every text. Call it first, and whenever the columns or the blocks' IDs change. */
void text_cache_empty(struct text_cache *cache);
void text_cache_free(struct text_cache *cache);

/* Sources or tasks have changed. */
static inline void text_cache_forget_heads(struct text_cache *cache)
{
	cache->heads.count = 0;
}

/* Bounds the memory. Call it between lines. */
static inline void text_cache_trim(struct text_cache *cache)
{
	if (unlikely(cache->fmt.row.text.count +
			     cache->instructions.count * sizeof(struct cached_text) >
		     64 * MIB))
		text_cache_empty(cache);
}

/* The slow halves of the functions below. */
void format_head(struct text_cache *cache, struct line_head *head, enum sample_kind kind,
		 const struct actor *actor);
void format_time(struct text_cache *cache, uint64_t time, uint64_t origin);
struct cached_text format_part(struct text_cache *cache, struct place place, enum line_part part);

static inline const struct line_head *head_of(struct text_cache *cache, enum sample_kind kind,
					      const struct actor *actor)
{
	struct line_head *head = vec_at(&cache->heads, actor->source * SAMPLE_GAP + kind);

	if (unlikely(!head->opening.start || memcmp(&head->actor, actor, sizeof(*actor)) != 0))
		format_head(cache, head, kind, actor);
	return head;
}

/* A time, as counted from `origin`. Valid until another is asked for. */
static inline struct cached_text time_text(struct text_cache *cache, uint64_t time, uint64_t origin)
{
	if ((time != cache->time || origin != cache->origin) &&
	    cache->fmt.columns & COLUMNS_OF_TIME)
		format_time(cache, time, origin);
	return cache->time_text;
}

static inline struct cached_text event_text(struct text_cache *cache, enum sample_kind kind,
					    unsigned flags)
{
	struct cached_text *text = &cache->events[kind == SAMPLE_BRANCH ? flags : BRANCH_FLAGS_END];

	if (unlikely(!text->start))
		*text = FORMATTED(cache, cache->style->event(&cache->fmt, kind, flags));
	return *text;
}

/* An instruction begins at any halfword. */
static inline size_t instruction_part_index(uint32_t at, enum line_part part)
{
	return (size_t)at / 2 * INSTRUCTION_PARTS + (part - BLOCK_PARTS);
}

static inline struct cached_text part_text(struct text_cache *cache, struct place place,
					   enum line_part part)
{
	const struct block_texts *block = vec_at(&cache->blocks, place.block);
	struct cached_text text = { 0 };

	if (part < BLOCK_PARTS)
		text = block->parts[part];
	else if (block->first)
		text = cache->instructions
			       .items[block->first + instruction_part_index(place.at, part)];
	return likely(text.start && !place.kept) ? text : format_part(cache, place, part);
}
