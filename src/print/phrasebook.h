/*
 * A program runs the same instructions over and over, so each part of a line is worded once, into
 * the pen's row, and from then on only copied.
 */
#pragma once

#include "print/style.h"

/* Text in the pen's row. A zeroed one is empty. */
struct phrase {
	uint32_t start; /* 0 until it has been worded */
	uint32_t size;
};

enum part {
	/* A block has one of each */
	PART_LEAVING,	/* a branch from its end */
	PART_ARRIVING,	/* a branch to it */
	PART_BEGINNING, /* a range */
	PART_EXTENT,

	/* and each of its instructions one of these */
	PART_INSTRUCTION,
	PART_SOURCE,
	PART_CODE,
	PART_END
};

#define BLOCK_PARTS PART_INSTRUCTION
#define INSTRUCTION_PARTS (PART_END - BLOCK_PARTS)

struct block_phrases {
	struct phrase parts[BLOCK_PARTS];
	uint32_t first; /* where its instructions' parts begin in `instructions`; 0 for nowhere yet
			 */
};

/* A line up to its time, and what follows that. */
struct head {
	struct actor actor;
	struct phrase opening, trace_id;
};

struct phrasebook {
	struct pen pen;
	const struct style *style;
	struct phrase closing;

	/* private */
	VEC(struct head) heads; /* by source, and kind of sample */
	struct phrase events[BRANCH_FLAGS_END + 1];
	VEC(struct block_phrases) blocks;
	VEC(struct phrase) instructions;
	uint64_t time;
	struct phrase time_phrase;
};

/* This much can be read from the start of any phrase. */
#define PHRASE_SLACK 128

/* Runs a statement that appends to the pen's row, and yields what it wrote. */
#define WORDED(book, statement)                                                                    \
	({                                                                                         \
		byte_vec *words = &(book)->pen.row.text;                                           \
		size_t start = words->count;                                                       \
		statement;                                                                         \
		(void)vec_reserve(words, PHRASE_SLACK);                                            \
		(struct phrase){ (uint32_t)start, (uint32_t)(words->count - start) };              \
	})

/* For the phrase last worded, when it is not worth keeping. */
static inline void phrasebook_drop(struct phrasebook *book, struct phrase phrase)
{
	book->pen.row.text.count = phrase.start;
}

/* Forgets every phrase. Call it first, and whenever the columns or the blocks' IDs change. */
void phrasebook_empty(struct phrasebook *book);
void phrasebook_free(struct phrasebook *book);

/* Sources or tasks have changed. */
static inline void phrasebook_forget_heads(struct phrasebook *book)
{
	book->heads.count = 0;
}

/* Bounds the memory. Call it between lines. */
static inline void phrasebook_trim(struct phrasebook *book)
{
	if (unlikely(book->pen.row.text.count + book->instructions.count * sizeof(struct phrase) >
		     64 * MIB))
		phrasebook_empty(book);
}

/* The slow halves of the functions below. */
void word_head(struct phrasebook *book, struct head *head, enum sample_kind kind,
	       const struct actor *actor);
void word_time(struct phrasebook *book, uint64_t time);
struct phrase word_part(struct phrasebook *book, struct place place, enum part part);

static inline const struct head *head_of(struct phrasebook *book, enum sample_kind kind,
					 const struct actor *actor)
{
	struct head *head = vec_at(&book->heads, actor->source * SAMPLE_GAP + kind);

	if (unlikely(!head->opening.start || memcmp(&head->actor, actor, sizeof(*actor)) != 0))
		word_head(book, head, kind, actor);
	return head;
}

/* Valid until another time is asked for. */
static inline struct phrase time_phrase(struct phrasebook *book, uint64_t time)
{
	if (time != book->time && book->pen.columns & COLUMN_TIME)
		word_time(book, time);
	return book->time_phrase;
}

static inline struct phrase event_phrase(struct phrasebook *book, enum sample_kind kind,
					 unsigned flags)
{
	struct phrase *phrase = &book->events[kind == SAMPLE_BRANCH ? flags : BRANCH_FLAGS_END];

	if (unlikely(!phrase->start))
		*phrase = WORDED(book, book->style->event(&book->pen, kind, flags));
	return *phrase;
}

/* An instruction begins at any halfword. */
static inline size_t instruction_part_index(uint32_t at, enum part part)
{
	return (size_t)at / 2 * INSTRUCTION_PARTS + (part - BLOCK_PARTS);
}

static inline struct phrase part_phrase(struct phrasebook *book, struct place place, enum part part)
{
	const struct block_phrases *block = vec_at(&book->blocks, place.block);
	struct phrase phrase = { 0 };

	if (part < BLOCK_PARTS)
		phrase = block->parts[part];
	else if (block->first)
		phrase = book->instructions
				 .items[block->first + instruction_part_index(place.at, part)];
	return likely(phrase.start && !place.kept) ? phrase : word_part(book, place, part);
}
