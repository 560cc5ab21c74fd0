#include "stat/stat.h"

#include "base/text.h"
#include "image/diagnosis.h"

/* A step's weight is its instructions, and this if it branched. One mark's steps cannot carry. */
#define BRANCH_WEIGHT (UINT64_C(1) << 47)

struct source_state {
	struct tally tally;
	uint8_t last_gap;
	uint32_t last_image; /* where that gap was */
};

struct image_state {
	uint64_t gaps, lost;
};

void statistics_init(struct statistics *statistics)
{
	*statistics = (struct statistics){ .sources = TABLE(struct source_stat, key),
					   .images = TABLE(struct image_stat, key) };
}

void statistics_free(struct statistics *statistics)
{
	table_each(struct image_stat, image, &statistics->images)
		free(image->storage);
	table_free(&statistics->sources);
	table_free(&statistics->images);
	vec_free(&statistics->source_states);
	vec_free(&statistics->image_states);
	vec_free(&statistics->weights);
}

static void count_steps(void *self, const struct track *track, const uint32_t *steps, size_t count)
{
	struct statistics *statistics = self;
	struct tally *tally = &vec_at(&statistics->source_states, track->source)->tally;
	const uint64_t *weights = statistics->weights.items;
	uint64_t sum = 0;

	for (size_t i = 0; i < count; i++)
		sum += weights[steps[i]];
	tally->instructions += sum % BRANCH_WEIGHT;
	tally->branches += sum / BRANCH_WEIGHT;
	tally->ranges += count;
}

static void count_mark(void *self, const struct track *track, const struct mark *mark)
{
	struct statistics *statistics = self;
	struct source_state *source = vec_at(&statistics->source_states, track->source);
	struct tally *tally = &source->tally;
	const struct block *blocks = statistics->reader.catalog.blocks.items;

	switch (mark->kind) {
	case MARK_GAP:
		source->last_gap = mark->detail;
		source->last_image = mark->detail == GAP_FILTERED ? 0 : blocks[mark->value].image;
		tally->gaps[mark->detail]++;
		vec_at(&statistics->image_states, source->last_image)->gaps++;
		break;
	case MARK_SKIPPED:
		tally->lost[source->last_gap] += mark->value;
		vec_at(&statistics->image_states, source->last_image)->lost += mark->value;
		break;
	case MARK_NO_PATH:
		tally->instructions += mark->value;
		tally->pathless += mark->value;
		break;
	case MARK_CYCLES:
		tally->cycles += mark->value;
		break;
	default:
		tally->exceptions += mark->kind == MARK_EXCEPTION;
		tally->pauses += mark->kind == MARK_PAUSE;
	}
}

static void forget_weights(void *self)
{
	((struct statistics *)self)->weights.count = 0;
}

static void weigh_new_blocks(struct statistics *statistics)
{
	const struct catalog *catalog = &statistics->reader.catalog;

	for (size_t id = statistics->weights.count / 2; id < catalog->blocks.count; id++) {
		vec_push(&statistics->weights, catalog->blocks.items[id].count);
		vec_push(&statistics->weights, catalog->blocks.items[id].count + BRANCH_WEIGHT);
	}
}

static struct error *count_trace(struct statistics *statistics, const struct frame *frame)
{
	struct trace trace;

	TRY(trace_parse(frame, statistics->reader.catalog.stages & STAGE_ORDER, &trace));
	for (const struct run *run = trace.runs; run < trace.runs + trace.header.run_count; run++) {
		struct tally *tally = &vec_at(&statistics->source_states, run->source)->tally;

		if (run->flags & RUN_LEAD_IN)
			continue;
		tally->bytes += run->size;
		if (run->flags & RUN_FIRST && run->gap) {
			tally->gaps[run->gap]++;
			tally->lost[run->gap] += run->lost;
		}
	}
	return NULL;
}

struct error *statistics_begin(void *self, uint32_t stages)
{
	static const struct flow_visitor visitor = { .steps = count_steps,
						     .mark = count_mark,
						     .reset = forget_weights };
	struct statistics *statistics = self;

	statistics->streams++;
	statistics->stages |= stages;
	statistics->source_states.count = statistics->image_states.count = 0;
	forget_weights(statistics);
	flow_reader_init(&statistics->reader, stages, &visitor, statistics);
	return NULL;
}

struct error *statistics_add(void *self, const struct frame *frame, const struct record *record)
{
	struct statistics *statistics = self;

	++*(frame->type < FRAME_TYPE_END ? &statistics->frames[frame->type]
					 : &statistics->unknown_frames);
	switch (frame->type) {
	case FRAME_TRACE:
		return count_trace(statistics, frame);
	case FRAME_FLOW:
		weigh_new_blocks(statistics);
		break;
	case FRAME_RECORDING:
		statistics->origins |= 1u << record->recording.origin;
		break;
	case FRAME_TIMEBASE:
		statistics->timebases |= 1u << record->timebase.timebase;
		break;
	case FRAME_LOSS:
		statistics->losses[record->loss.kind] += record->loss.count;
		break;
	case FRAME_TOTALS:
		vec_at(&statistics->source_states, record->totals.source)->tally.bytes +=
			record->totals.bytes;
		break;
	default:
		break;
	}
	return flow_read(&statistics->reader, frame, record);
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

static void add_source(struct statistics *statistics, uint16_t id)
{
	const struct source_record *source = catalog_source(&statistics->reader.catalog, id);
	const struct tally *tally = &vec_at(&statistics->source_states, id)->tally;
	struct source_key key = { source->cpu, source->sink, source->protocol, source->trace_id };
	struct source_stat *sum = table_get(&statistics->sources, &key);

	add_tally(&sum->tally, tally);
	add_tally(&statistics->total, tally);
}

static char *identity(const struct image_record *image)
{
	autofree char *build_id = text_hex(image->build_id);

	return xasprintf("%u %s %s", image->status, build_id, image->path);
}

static struct image_stat *image_stat_of(struct statistics *statistics,
					const struct image_record *image)
{
	autofree char *wanted = identity(image);

	for (uint64_t key = hash_bytes(wanted, strlen(wanted));; key++) {
		struct image_stat *found = table_get(&statistics->images, &key);

		if (!found->storage) {
			struct record record = { .type = FRAME_IMAGE, .image = *image };

			found->storage = record_keep(&record);
			found->image = record.image;
		}

		autofree char *held = identity(&found->image);

		if (strcmp(held, wanted) == 0)
			return found;
	}
}

struct error *statistics_end(void *self, UNUSED enum status status)
{
	struct statistics *statistics = self;
	const struct catalog *catalog = &statistics->reader.catalog;
	size_t source_count = MAX(catalog->sources.count, statistics->source_states.count);

	for (size_t id = 0; id < source_count; id++)
		add_source(statistics, (uint16_t)id);
	for (size_t id = 1; id < catalog->images.count; id++) {
		const struct image_state *state = vec_at(&statistics->image_states, id);
		struct image_stat *sum = image_stat_of(statistics, &catalog->images.items[id]);

		sum->gaps += state->gaps;
		sum->lost += state->lost;
	}
	flow_reader_free(&statistics->reader);
	return NULL;
}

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

/* The trace that there should have been: bytes that never came are lost, but not among `bytes`. */
static uint64_t expected_bytes(const struct source_stat *source)
{
	const struct tally *tally = &source->tally;

	if (source->key.protocol == PROTOCOL_STM || source->key.protocol == PROTOCOL_ITM)
		return 0;
	return tally->bytes + tally->lost[GAP_MISSING] + tally->lost[GAP_TRUNCATED];
}

static uint64_t all_expected_bytes(const struct statistics *statistics)
{
	uint64_t sum = 0;

	table_each(struct source_stat, source, &statistics->sources)
		sum += expected_bytes(source);
	return sum;
}

static double decoded_share(const struct statistics *statistics, const struct tally *tally,
			    uint64_t expected)
{
	if (!(statistics->stages & STAGE_DECODE) || !expected)
		return -1;
	if (!tally->instructions && tally_gaps(tally) && !tally->gaps[GAP_FILTERED])
		return 0;
	return (double)subtract_saturating(expected, tally_lost(tally)) / (double)expected;
}

double statistics_decoded_share(const struct statistics *statistics)
{
	return decoded_share(statistics, &statistics->total, all_expected_bytes(statistics));
}

double source_decoded_share(const struct statistics *statistics, const struct source_stat *source)
{
	return decoded_share(statistics, &source->tally, expected_bytes(source));
}

char *image_advice(const struct statistics *statistics, const struct image_stat *image)
{
	uint64_t expected = MAX(all_expected_bytes(statistics), image->lost);

	if (image->image.status == IMAGE_VERIFIED)
		return NULL;
	if (image->image.status == IMAGE_UNVERIFIED)
		return xasprintf("%s: no build ID to verify, so it may not be the code that ran%s",
				 image->image.path,
				 image->image.kind == IMAGE_DUMP ||
						 !(statistics->origins & 1 << ORIGIN_PERF)
					 ? ""
					 : "; perf record --buildid-mmap records them");
	return image_diagnosis(&image->image,
			       expected ? (double)image->lost / (double)expected : 0);
}

const char *statistics_verdict(const struct statistics *statistics)
{
	const struct tally *total = &statistics->total;

	if (total->instructions)
		return NULL;
	if (!statistics->streams)
		return "no stream could be read";
	if (statistics->stages & STAGE_PROFILE)
		return "this is a partial profile; cs-profile reads it";
	if (total->gaps[GAP_FILTERED] && (statistics->stages & STAGE_DECODE || !total->bytes))
		return "cs-filter kept nothing";
	if (!all_expected_bytes(statistics))
		return "the recording holds no instruction trace; check perf's event and filters, "
		       "and that the program ran on a traced CPU";
	if (!(statistics->stages & STAGE_DECODE))
		return "the trace has not been decoded; cs-order and cs-decode do that";
	if (tally_gaps(total))
		return "none of the trace could be decoded; the gaps say why";
	return "the trace was read without loss, but shows no instruction";
}
