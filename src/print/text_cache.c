#include "print/text_cache.h"

#include "stream/timestamp.h"

/* The row begins with room for the time, which changes too often to keep. */
#define TIME_ROOM 64

void text_cache_empty(struct text_cache *cache)
{
	cache->fmt.row.text.count = 0;
	cache->heads.count = cache->blocks.count = cache->instructions.count = 0;
	memset(cache->events, 0, sizeof(cache->events));
	(void)vec_at(&cache->fmt.row.text, TIME_ROOM);
	(void)vec_at(&cache->instructions, 0);
	cache->closing = FORMATTED(cache, row_put(&cache->fmt.row, cache->style->closing));
	cache->time_text = (struct cached_text){ 0 };
	if (cache->fmt.columns & COLUMNS_OF_TIME)
		format_time(cache, 0, 0);
}

void text_cache_free(struct text_cache *cache)
{
	formatter_free(&cache->fmt);
	vec_free(&cache->heads);
	vec_free(&cache->blocks);
	vec_free(&cache->instructions);
}

void format_head(struct text_cache *cache, struct line_head *head, enum sample_kind kind,
		 const struct actor *actor)
{
	static const char *const types[] = { [SAMPLE_BRANCH] = "branch",
					     [SAMPLE_INSTRUCTION] = "instruction",
					     [SAMPLE_RANGE] = "range" };
	struct formatter *fmt = &cache->fmt;
	const struct source_record *source = &fmt->catalog->sources.items[actor->source];

	*head = (struct line_head){ .actor = *actor };
	head->opening = FORMATTED(cache, {
		format_begin_line(fmt, types[kind]);
		cache->style->actor(fmt, fmt->catalog->tasks.items[actor->task].comm, actor->pid,
				    actor->tid, source->cpu);
	});
	if (fmt->columns & COLUMN_TRACEID)
		head->trace_id = FORMATTED(cache, cache->style->trace_id(fmt, source->trace_id));
}

void format_time(struct text_cache *cache, uint64_t time, uint64_t origin)
{
	struct formatter *fmt = &cache->fmt;
	uint64_t timestamp = fmt->columns & COLUMN_TIMESTAMP ? timestamp_at(fmt->catalog, time) : 0;
	struct cached_text formatted = FORMATTED(
		cache, cache->style->time(fmt, subtract_saturating(time, origin), timestamp));
	uint8_t *row = cache->fmt.row.text.items;

	memcpy(row, row + formatted.start, TIME_ROOM);
	text_cache_drop(cache, formatted);
	cache->time = time;
	cache->origin = origin;
	cache->time_text = (struct cached_text){ 0, formatted.size };
}

static void append_part(struct formatter *fmt, const struct style *style, struct place place,
			enum line_part part)
{
	struct site site = place_site(fmt->catalog, place);

	if (part == PART_EXTENT)
		style->extent(fmt, &fmt->catalog->blocks.items[place.block]);
	else if (part == PART_SOURCE)
		style->source(fmt, &site);
	else if (part == PART_CODE)
		style->code(fmt, &site, it_state_at(fmt->catalog, place));
	else if (part != PART_BRANCH_TO)
		style->from(fmt, &site);
	else if (fmt->columns & COLUMN_ADDR)
		style->to(fmt, &site);
}

/* Where to keep a part; NULL if it is not to be kept. */
static struct cached_text *slot_of(struct text_cache *cache, struct place place,
				   enum line_part part)
{
	struct block_texts *block = &cache->blocks.items[place.block];
	uint32_t size = cache->fmt.catalog->blocks.items[place.block].size;

	if (place.kept)
		return NULL;
	if (part < BLOCK_PARTS)
		return &block->parts[part];
	if (size > BLOCK_MAX_CODE)
		return NULL;
	if (!block->first) {
		block->first = (uint32_t)cache->instructions.count;
		(void)vec_at(&cache->instructions,
			     block->first + instruction_part_index(size, PART_END - 1));
	}
	return &cache->instructions.items[block->first + instruction_part_index(place.at, part)];
}

struct cached_text format_part(struct text_cache *cache, struct place place, enum line_part part)
{
	struct cached_text text =
		FORMATTED(cache, append_part(&cache->fmt, cache->style, place, part));
	struct cached_text *slot = slot_of(cache, place, part);

	if (slot)
		*slot = text;
	return text;
}
