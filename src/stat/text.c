#include "base/text.h"
#include "stat/stat.h"

static const char *const timebase_meanings[] = {
	[TIMEBASE_NONE] = "none: the recording has only an order",
	[TIMEBASE_AUX] = "on perf's clock, but only one for each AUX record",
	[TIMEBASE_TRACE] = "the trace units' own count, not perf's clock",
	[TIMEBASE_PERF] = "timestamps, on perf's clock",
	NULL,
};

static void write_names(struct output *out, const char *label, unsigned bits,
			const char *const *names, const char *separator)
{
	if (!bits)
		return;
	output_printf(out, "%-14s", label);
	for (const char *before = ""; *names; names++, bits >>= 1) {
		if (bits & 1) {
			output_printf(out, "%s%s", before, *names);
			before = separator;
		}
	}
	output_printf(out, "\n");
}

static void write_count(struct output *out, const char *label, uint64_t count)
{
	if (count)
		output_printf(out, "%-14s%" PRIu64 "\n", label, count);
}

/* Rounded down, so that 100% means all of it. */
static double percent(double share)
{
	return (double)(uint64_t)(share * 1000) / 10;
}

static void write_provenance(const struct statistics *statistics, enum status status,
			     struct output *out)
{
	write_count(out, "streams", statistics->streams > 1 ? statistics->streams : 0);
	write_names(out, "origin", statistics->origins, origin_names, ", ");
	write_names(out, "stages", statistics->stages, stage_words, ", ");
	if (status == STATUS_FAILED || status == STATUS_INTERRUPTED)
		output_printf(out, "%-14s%s, so this is only a part\n", "status",
			      status == STATUS_FAILED ? "cut short or failed" : "interrupted");
	write_names(out, "times", statistics->timebases, timebase_meanings, "; ");
	if (statistics->fitted)
		output_printf(out, "%-14sfitted to the records, to within %" PRIu64 " ns\n",
			      "clock", statistics->clock_error);
	write_count(out, "mappings", statistics->frames[FRAME_MAP]);
	write_count(out, "packed files", statistics->frames[FRAME_FILE]);
}

static void write_totals(const struct statistics *statistics, struct output *out)
{
	const struct tally *total = &statistics->total;
	autofree char *why_empty = statistics_why_empty(statistics);
	autofree char *why = text_printable(why_empty ?: "");
	double share = statistics_decoded_share(statistics, &statistics->total,
						statistics->expected_bytes);

	output_printf(out, "%-14s%" PRIu64 " bytes", "trace", total->bytes);
	if (share >= 0)
		output_printf(out, ", %.1f%% decoded", percent(share));
	if (share >= 1 && tally_gaps(total))
		output_printf(out, ", but with gaps of unknown size");
	output_printf(out, "\n%-14s%" PRIu64 "%s%s\n", "instructions", total->instructions,
		      why_empty ? ": " : "", why);
	write_count(out, "with no path", total->pathless);
	write_count(out, "branches", total->branches);
	write_count(out, "exceptions", total->exceptions);
	write_count(out, "pauses", total->pauses);
	write_count(out, "cycles", total->cycles);
}

static void write_source(const struct statistics *statistics, const struct source_stat *source,
			 struct output *out)
{
	const struct tally *tally = &source->tally;
	double share = statistics_decoded_share(statistics, &source->tally, source->expected_bytes);
	const char *separator = "  ";

	output_printf(out, "%5d %#8x %8x %-8s %12" PRIu64 " %14" PRIu64, source->key.cpu,
		      source->key.trace_id, source->key.sink, protocol_names[source->key.protocol],
		      tally->bytes, tally->instructions);
	if (share >= 0)
		output_printf(out, " %7.1f%%", percent(share));
	else
		output_printf(out, " %8s", "-");
	for (size_t gap = 0; gap < GAP_COUNT; gap++) {
		if (tally->gaps[gap]) {
			output_printf(out, "%s%" PRIu64 " %s", separator, tally->gaps[gap],
				      gap_names[gap]);
			separator = ", ";
		}
	}
	output_printf(out, "\n");
}

static bool is_idle(const struct tally *tally)
{
	return !tally->bytes && !tally->instructions && !tally_gaps(tally);
}

static void write_sources(const struct statistics *statistics, struct output *out)
{
	size_t idle = 0;

	if (statistics->sources.count)
		output_printf(out, "\n%5s %8s %8s %-8s %12s %14s %8s  %s\n", "cpu", "trace ID",
			      "sink", "protocol", "bytes", "instructions", "decoded", "gaps");
	table_each(struct source_stat, source, &statistics->sources) {
		if (is_idle(&source->tally))
			idle++;
		else
			write_source(statistics, source, out);
	}
	if (idle)
		output_printf(out, "sources with no trace: %zu\n", idle);
}

static void write_gaps(const struct statistics *statistics, struct output *out)
{
	if (tally_gaps(&statistics->total) || statistics->total.gaps[GAP_FILTERED])
		output_printf(out, "\n%-12s %9s %12s\n", "gap", "count", "bytes");
	for (unsigned cause = 0; cause < CAUSE_COUNT; cause++) {
		const struct loss *loss = &statistics->causes[cause];
		autofree char *advice = cause_advice(&statistics->circumstances, cause);

		if (loss->gaps)
			output_printf(out, "%-12s %9" PRIu64 " %12" PRIu64 "  %s\n",
				      cause_gap_name(cause), loss->gaps, loss->bytes, advice);
	}
}

static void write_losses(const struct statistics *statistics, struct output *out)
{
	const char *heading = "\nloss             count\n";

	for (enum loss_kind kind = 0; kind < LOSS_KIND_COUNT; kind++) {
		autofree char *advice = loss_advice(&statistics->circumstances, kind);

		if (statistics->losses[kind]) {
			output_printf(out, "%s%-12s %9" PRIu64 "  %s\n", heading, loss_names[kind],
				      statistics->losses[kind], advice);
			heading = "";
		}
	}
}

/* The costliest first, and otherwise as they were met. */
static int by_loss(const void *a, const void *b)
{
	const struct image_stat *first = *(const struct image_stat *const *)a;
	const struct image_stat *second = *(const struct image_stat *const *)b;

	return COMPARE(second->loss.bytes, first->loss.bytes) ?: COMPARE(first, second);
}

static void write_images(const struct statistics *statistics, struct output *out)
{
	VEC(const struct image_stat *) images = { 0 };

	table_each(struct image_stat, image, &statistics->images)
		vec_push(&images, image);
	vec_sort(&images, by_loss);
	if (images.count)
		output_printf(out, "\nimage\n");
	for (size_t i = 0; i < images.count; i++) {
		const struct image_record *image = &images.items[i]->image;
		autofree char *advice = statistics_image_advice(statistics, images.items[i]);
		autofree char *text = text_printable(advice ?: image->path);

		output_printf(out, "%-12s %s\n", image_status_names[image->status], text);
	}
	vec_free(&images);
}

void statistics_write_text(const struct statistics *statistics, enum status status,
			   struct output *out)
{
	write_provenance(statistics, status, out);
	write_totals(statistics, out);
	write_sources(statistics, out);
	write_gaps(statistics, out);
	write_losses(statistics, out);
	write_images(statistics, out);
}
