#include "print/phrasebook.h"

/* The row begins with room for the time, which changes too often to keep. */
#define TIME_ROOM 32

void phrasebook_empty(struct phrasebook *book)
{
	book->pen.row.text.count = 0;
	book->heads.count = book->blocks.count = book->instructions.count = 0;
	memset(book->events, 0, sizeof(book->events));
	(void)vec_at(&book->pen.row.text, TIME_ROOM);
	(void)vec_at(&book->instructions, 0);
	book->closing = WORDED(book, row_put(&book->pen.row, book->style->closing));
	book->time_phrase = (struct phrase){ 0 };
	if (book->pen.columns & COLUMN_TIME)
		word_time(book, 0);
}

void phrasebook_free(struct phrasebook *book)
{
	pen_free(&book->pen);
	vec_free(&book->heads);
	vec_free(&book->blocks);
	vec_free(&book->instructions);
}

void word_head(struct phrasebook *book, struct head *head, enum sample_kind kind,
	       const struct actor *actor)
{
	static const char *const types[] = { [SAMPLE_BRANCH] = "branch",
					     [SAMPLE_INSTRUCTION] = "instruction",
					     [SAMPLE_RANGE] = "range" };
	struct pen *pen = &book->pen;
	const struct source_record *source = &pen->catalog->sources.items[actor->source];

	*head = (struct head){ .actor = *actor };
	head->opening = WORDED(book, {
		pen_begin_line(pen, types[kind]);
		book->style->actor(pen, pen->catalog->tasks.items[actor->task].comm, actor->pid,
				   actor->tid, source->cpu);
	});
	if (pen->columns & COLUMN_TRACEID)
		head->trace_id = WORDED(book, book->style->trace_id(pen, source->trace_id));
}

void word_time(struct phrasebook *book, uint64_t time)
{
	struct phrase worded = WORDED(book, book->style->time(&book->pen, time));
	uint8_t *row = book->pen.row.text.items;

	memcpy(row, row + worded.start, TIME_ROOM);
	phrasebook_drop(book, worded);
	book->time = time;
	book->time_phrase = (struct phrase){ 0, worded.size };
}

static void put_part(struct pen *pen, const struct style *style, struct place place, enum part part)
{
	struct site site = place_site(pen->catalog, place);

	if (part == PART_EXTENT)
		style->extent(pen, &pen->catalog->blocks.items[place.block]);
	else if (part == PART_SOURCE)
		style->source(pen, &site);
	else if (part == PART_CODE)
		style->code(pen, &site, it_state_at(pen->catalog, place));
	else if (part != PART_ARRIVING)
		style->from(pen, &site);
	else if (pen->columns & COLUMN_ADDR)
		style->to(pen, &site);
}

/* Where to keep a part; NULL if it is not to be kept. */
static struct phrase *home_of(struct phrasebook *book, struct place place, enum part part)
{
	struct block_phrases *block = &book->blocks.items[place.block];
	uint32_t size = book->pen.catalog->blocks.items[place.block].size;

	if (place.kept)
		return NULL;
	if (part < BLOCK_PARTS)
		return &block->parts[part];
	if (size > BLOCK_MAX_CODE)
		return NULL;
	if (!block->first) {
		block->first = (uint32_t)book->instructions.count;
		(void)vec_at(&book->instructions,
			     block->first + instruction_part_index(size, PART_END - 1));
	}
	return &book->instructions.items[block->first + instruction_part_index(place.at, part)];
}

struct phrase word_part(struct phrasebook *book, struct place place, enum part part)
{
	struct phrase phrase = WORDED(book, put_part(&book->pen, book->style, place, part));
	struct phrase *home = home_of(book, place, part);

	if (home)
		*home = phrase;
	return phrase;
}
