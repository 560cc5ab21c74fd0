#include "stat/stat.h"

#include "base/text.h"

void statistics_init(struct statistics *statistics)
{
	*statistics = (struct statistics){ .sources = TABLE(struct source_stat, key),
					   .images = STRING_TABLE(struct image_stat) };
}

void statistics_free(struct statistics *statistics)
{
	table_each(struct image_stat, image, &statistics->images)
		free(image->storage);
	table_free(&statistics->sources);
	table_free(&statistics->images);
}

static struct error *begin(void *self, uint32_t stages)
{
	struct statistics *statistics = self;

	statistics->streams++;
	statistics->stages |= stages;
	stream_count_init(&statistics->current, stages);
	return NULL;
}

static struct error *take_frame(void *self, const struct frame *frame, const struct record *record)
{
	struct statistics *statistics = self;

	++*(frame->type < FRAME_TYPE_END ? &statistics->frames[frame->type]
					 : &statistics->unknown_frames);
	if (frame->type == FRAME_RECORDING)
		statistics->origins |= 1u << record->recording.origin;
	else if (frame->type == FRAME_TIMEBASE)
		statistics->timebases |= 1u << record->timebase.timebase;
	else if (frame->type == FRAME_LOSS)
		statistics->losses[record->loss.kind] += record->loss.count;
	return stream_count_add(&statistics->current, frame, record);
}

static void add_tally(struct tally *sum, const struct tally *part)
{
	sum->bytes += part->bytes;
	sum->instructions += part->instructions;
	sum->pathless += part->pathless;
	sum->ranges += part->ranges;
	sum->branches += part->branches;
	sum->exceptions += part->exceptions;
	sum->pauses += part->pauses;
	sum->cycles += part->cycles;
	for (size_t gap = 0; gap < GAP_COUNT; gap++) {
		sum->gaps[gap] += part->gaps[gap];
		sum->lost[gap] += part->lost[gap];
	}
}

/* Bytes that never came are lost, but not among the tally's `bytes`. */
static uint64_t expected_bytes(const struct source_record *source, const struct tally *tally)
{
	if (source->protocol == PROTOCOL_STM || source->protocol == PROTOCOL_ITM)
		return 0;
	return tally->bytes + tally->lost[GAP_MISSING] + tally->lost[GAP_TRUNCATED];
}

static void add_source(struct statistics *statistics, uint16_t id)
{
	const struct source_record *source = catalog_source(&statistics->current.catalog, id);
	const struct tally *tally = &vec_at(&statistics->current.sources, id)->tally;
	struct source_key key = { source->cpu, source->sink, source->protocol, source->trace_id };
	struct source_stat *sum = table_get(&statistics->sources, &key);

	add_tally(&sum->tally, tally);
	add_tally(&statistics->total, tally);
	sum->expected_bytes += expected_bytes(source, tally);
	statistics->expected_bytes += expected_bytes(source, tally);
}

static struct image_stat *image_stat_of(struct statistics *statistics,
					const struct image_record *image)
{
	autofree char *build_id = text_hex(image->build_id);
	autofree char *key = xasprintf("%u %s %s", image->status, build_id, image->path);
	struct image_stat *found = table_get(&statistics->images, key);

	if (!found->storage) {
		struct record record = { .type = FRAME_IMAGE, .image = *image };

		found->storage = record_keep(&record);
		found->image = record.image;
	}
	return found;
}

static struct error *end(void *self, UNUSED enum status status)
{
	struct statistics *statistics = self;
	const struct catalog *catalog = &statistics->current.catalog;
	size_t source_count = MAX(catalog->sources.count, statistics->current.sources.count);

	for (size_t id = 0; id < source_count; id++)
		add_source(statistics, (uint16_t)id);
	for (size_t id = 1; id < catalog->images.count; id++) {
		const struct image_count *count = vec_at(&statistics->current.images, id);
		struct image_stat *sum = image_stat_of(statistics, &catalog->images.items[id]);

		sum->gaps += count->gaps;
		sum->lost += count->lost;
	}
	stream_count_free(&statistics->current);
	return NULL;
}

const struct stream_handler statistics_handler = {
	.takes_counts = true, .begin = begin, .frame = take_frame, .end = end
};
