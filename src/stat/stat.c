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
	circumstances_add(&statistics->circumstances, record);
	statistics->fitted |= frame->type == FRAME_FIT;
	if (frame->type == FRAME_FIT)
		statistics->clock_error = MAX(statistics->clock_error, record->fit.error);
	else if (frame->type == FRAME_RECORDING)
		statistics->origins |= 1u << record->recording.origin;
	else if (frame->type == FRAME_TIMEBASE)
		statistics->timebases |= 1u << record->timebase.timebase;
	else if (frame->type == FRAME_LOSS)
		statistics->losses[record->loss.kind] += record->loss.count;
	return stream_count_add(&statistics->current, frame, record);
}

static void add_loss(struct loss *sum, struct loss part)
{
	sum->gaps += part.gaps;
	sum->bytes += part.bytes;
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
	for (size_t gap = 0; gap < GAP_COUNT; gap++)
		if (gap != GAP_UNREADABLE)
			add_loss(&statistics->causes[gap],
				 (struct loss){ tally->gaps[gap], tally->lost[gap] });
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
	struct loss_count *losses = &statistics->current.losses;
	size_t source_count = MAX(catalog->sources.count, statistics->current.sources.count);

	for (size_t id = 0; id < source_count; id++)
		add_source(statistics, (uint16_t)id);
	for (size_t id = 1; id < catalog->images.count; id++)
		add_loss(&image_stat_of(statistics, &catalog->images.items[id])->loss,
			 *vec_at(&losses->by_image, id));
	for (size_t cause = GAP_COUNT; cause < CAUSE_COUNT; cause++)
		add_loss(&statistics->causes[cause], losses->by_cause[cause]);
	add_loss(&statistics->causes[GAP_UNREADABLE], losses->by_cause[GAP_UNREADABLE]);
	stream_count_free(&statistics->current);
	return NULL;
}

const struct stream_handler statistics_handler = {
	.takes_counts = true, .begin = begin, .frame = take_frame, .end = end
};

static uint64_t sum_of_losses(const uint64_t by_gap[GAP_COUNT])
{
	uint64_t sum = 0;

	for (size_t gap = 0; gap < GAP_COUNT; gap++)
		sum += gap == GAP_FILTERED ? 0 : by_gap[gap];
	return sum;
}

uint64_t tally_gaps(const struct tally *tally)
{
	return sum_of_losses(tally->gaps);
}

uint64_t tally_lost(const struct tally *tally)
{
	return sum_of_losses(tally->lost);
}

double statistics_decoded_share(const struct statistics *statistics, const struct tally *tally,
				uint64_t expected)
{
	if (!(statistics->stages & STAGE_DECODE) || !expected)
		return -1;
	if (!tally->instructions && tally_gaps(tally) && !tally->gaps[GAP_FILTERED])
		return 0;

	/* Repeated bytes belong to no source, and came in place of trace that was not captured. */
	uint64_t repeated = tally == &statistics->total ? statistics->losses[LOSS_REPEATED] : 0;

	return (double)subtract_saturating(expected, tally_lost(tally)) /
	       (double)add_saturating(expected, repeated);
}

char *statistics_image_advice(const struct statistics *statistics, const struct image_stat *image)
{
	return image_advice(&statistics->circumstances, &image->image, image->loss,
			    statistics->expected_bytes);
}

static bool costs_more(struct loss a, struct loss b)
{
	return (COMPARE(a.bytes, b.bytes) ?: COMPARE(a.gaps, b.gaps)) > 0;
}

/* Code that is missing comes before the other causes, since the user can supply it. */
static char *costliest_advice(const struct statistics *statistics)
{
	const struct image_stat *worst_image = NULL;
	unsigned worst = statistics->total.gaps[GAP_UNREADABLE] ? GAP_COUNT : GAP_NONE;

	table_each(struct image_stat, image, &statistics->images)
		if (costs_more(image->loss, worst_image ? worst_image->loss : (struct loss){ 0 }))
			worst_image = image;
	if (worst_image)
		return statistics_image_advice(statistics, worst_image);
	for (unsigned cause = worst; cause < CAUSE_COUNT; cause++)
		if (cause != GAP_FILTERED &&
		    costs_more(statistics->causes[cause], statistics->causes[worst]))
			worst = cause;
	return cause_advice(&statistics->circumstances, worst);
}

/* NULL where the gaps say why. */
static const char *plain_reason(const struct statistics *statistics)
{
	const struct tally *total = &statistics->total;
	bool decoded = statistics->stages & STAGE_DECODE;

	if (!statistics->streams)
		return "no stream could be read";
	if (statistics->stages & STAGE_PROFILE)
		return "this is a partial profile; cs-profile reads it";
	if (total->gaps[GAP_FILTERED] && (decoded || !total->bytes))
		return "cs-filter kept nothing";
	if (!statistics->expected_bytes && !tally_gaps(total))
		return statistics->losses[LOSS_NO_ID] || statistics->losses[LOSS_NO_FORMAT] ||
				       statistics->losses[LOSS_RESERVED_ID]
			       ? "none of the bytes could be given to a source; the losses say why"
			       : "the recording holds no instruction trace; check perf's event and "
				 "filters, and that the program ran on a traced CPU";
	if (!decoded && total->bytes)
		return "the trace has not been decoded; cs-order and cs-decode do that";
	return tally_gaps(total) ? NULL
				 : "the trace was read without loss, but shows no instruction";
}

char *statistics_why_empty(const struct statistics *statistics)
{
	if (statistics->total.instructions)
		return NULL;

	const char *plain = plain_reason(statistics);
	autofree char *advice = plain ? NULL : costliest_advice(statistics);

	return plain ? xstrdup(plain) : xasprintf("none of the trace could be decoded: %s", advice);
}
