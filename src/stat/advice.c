#include "stat/advice.h"

#include "image/find/diagnosis.h"

const char *const gap_meanings[GAP_COUNT] = {
	[GAP_NONE] = "no reason was given",
	[GAP_TRUNCATED] = "a buffer filled; enlarge it (perf record -m,SIZE) or trace less",
	[GAP_MISSING] = "an AUX record's bytes are not in the recording",
	[GAP_NO_METADATA] = "the source's configuration is unknown, or OpenCSD cannot decode it",
	[GAP_UNSYNCED] = "trace before a buffer's first sync",
	[GAP_OVERFLOW] = "the trace unit dropped trace; turn off timestamps or cycle counts",
	[GAP_BAD_PACKET] = "damaged trace, or packets newer than this OpenCSD",
	[GAP_UNREADABLE] = "no code at the address: a missing binary, JIT code or no mapping",
	[GAP_AMBIGUOUS] = "a mapping changed between two timestamps; record them more often",
	[GAP_LEVEL] = "the exception level of the code was in doubt",
	[GAP_IMPOSSIBLE] = "the binary is not the code that ran; for a kernel, record with --kcore",
	[GAP_FILTERED] = "removed by cs-filter; not a loss",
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
	return decoded_share(statistics, &statistics->total, statistics->expected_bytes);
}

double source_decoded_share(const struct statistics *statistics, const struct source_stat *source)
{
	return decoded_share(statistics, &source->tally, source->expected_bytes);
}

char *image_advice(const struct statistics *statistics, const struct image_stat *image)
{
	const struct image_record *record = &image->image;
	uint64_t expected = MAX(statistics->expected_bytes, image->lost);
	bool could_verify = record->kind != IMAGE_DUMP && statistics->origins & 1 << ORIGIN_PERF;

	if (record->status == IMAGE_VERIFIED)
		return NULL;
	if (record->status == IMAGE_UNVERIFIED)
		return xasprintf("%s: no build ID to verify, so it may not be the code that ran%s",
				 record->path,
				 could_verify ? "; perf record --buildid-mmap records them" : "");
	return image_diagnosis(record, expected ? (double)image->lost / (double)expected : 0);
}

/* The reason that cost the most bytes, or else the most frequent. */
static enum gap worst_gap(const struct tally *tally)
{
	enum gap worst = GAP_NONE;

	for (enum gap gap = GAP_NONE; gap < GAP_FILTERED; gap++)
		if ((COMPARE(tally->lost[gap], tally->lost[worst])
			     ?: COMPARE(tally->gaps[gap], tally->gaps[worst])) > 0)
			worst = gap;
	return worst;
}

/* Of the images that gave no code, the one that cost the most; or NULL. */
static const struct image_stat *worst_image(const struct statistics *statistics)
{
	const struct image_stat *worst = NULL;

	table_each(struct image_stat, image, &statistics->images)
		if (image->gaps && image->image.status > IMAGE_UNVERIFIED &&
		    (!worst || image->lost > worst->lost))
			worst = image;
	return worst;
}

static char *why_undecodable(const struct statistics *statistics)
{
	const struct image_stat *image = worst_image(statistics);
	autofree char *advice = image ? image_advice(statistics, image) : NULL;
	enum gap gap = statistics->total.gaps[GAP_UNREADABLE] ? GAP_UNREADABLE
							      : worst_gap(&statistics->total);

	return xasprintf("none of the trace could be decoded: %s", advice ?: gap_meanings[gap]);
}

/* NULL where the gaps say why. */
static const char *plain_verdict(const struct statistics *statistics)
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

char *statistics_verdict(const struct statistics *statistics)
{
	if (statistics->total.instructions)
		return NULL;

	const char *plain = plain_verdict(statistics);

	return plain ? xstrdup(plain) : why_undecodable(statistics);
}
