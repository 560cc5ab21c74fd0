/* cs-print, cs-stat and cs-filter on any stream, and what must hold between their results. */

#include "base/file.h"
#include "base/json.h"
#include "filter/filter.h"
#include "print/printer.h"
#include "scratch.h"
#include "stat/stat.h"

#define MAX_SAMPLES 200 /* a block may claim a billion instructions */

#define CHECK(condition) ((condition) ? (void)0 : abort())

/* Whatever a name holds, output has no C0 control character, and each line of JSON parses. */
static void check_text(const char *text, size_t size, bool json)
{
	for (size_t i = 0; i < size; i++)
		CHECK((uint8_t)text[i] >= ' ' || text[i] == '\n' || text[i] == '\t');
	for (const char *end; json && (end = strchr(text, '\n')); text = end + 1) {
		json_t *value =
			json_loadb(text, (size_t)(end - text), JSON_DECODE_INT_AS_REAL, NULL);

		CHECK(value);
		json_decref(value);
	}
}

struct census {
	enum status status;
	uint64_t streams, stepped, ranges;
	uint32_t stages;
};

static struct census take_census(int stream, bool json)
{
	struct statistics statistics;
	struct output out;
	int fd = scratch_open(&out);
	size_t size;

	statistics_init(&statistics);

	enum status status = scratch_feed(stream, &statistics_handler, &statistics, NULL);
	const struct tally *total = &statistics.total;
	struct census census = { status, statistics.streams, total->instructions - total->pathless,
				 total->ranges, statistics.stages };

	(json ? statistics_write_json : statistics_write_text)(&statistics, status, &out);
	statistics_free(&statistics);

	autofree char *text = scratch_close(&out, fd, &size);

	check_text(text, size, json);
	return census;
}

static char *print(int stream, struct printer printer)
{
	struct stream_handler handler = printer_handler(&printer);
	struct output out;
	int fd = scratch_open(&out);
	size_t size;

	printer.out = &out;
	scratch_feed(stream, &handler, &printer, NULL);

	char *text = scratch_close(&out, fd, &size);

	check_text(text, size, printer.samples.json || printer.frames.json);
	return text;
}

static char *list(int stream, struct listing_options options)
{
	return print(stream, (struct printer){ .samples = options, .lists = true });
}

static uint64_t count_lines(int stream, struct listing_options options)
{
	autofree char *text = list(stream, options);
	uint64_t lines = 0;

	for (const char *at = text; *at; at++)
		lines += *at == '\n';
	return lines;
}

static void list_all_details(int stream, const struct census *census, bool json)
{
	unsigned lacking = (census->stages & STAGE_LINES ? 0 : COLUMN_SRCLINE) | COLUMN_SRCCODE |
			   (census->stages & STAGE_SYMBOLIZE ? 0 : COLUMNS_OF_SYMBOLS);
	struct itrace itrace = { .branches = true,
				 .gaps = true,
				 .period = census->stepped / MAX_SAMPLES + 1,
				 .history = 3,
				 .chain = json ? 3 : 0 };

	free(list(stream, (struct listing_options){ .itrace = itrace,
						    .columns.named = COLUMN_ALL & ~lacking &
								     ~COLUMNS_OF_RANGES,
						    .json = json,
						    .show_maps = true,
						    .show_tasks = true,
						    .show_switches = true,
						    .show_header = true,
						    .show_inlined = true }));
}

/* A period that never ends keeps branches off the path that lists them in bulk. */
static void compare_paths(int stream, bool only_calls)
{
	struct listing_options options = { .itrace = { .branches = true, .calls = only_calls },
					   .columns.named = COLUMN_FLAGS };
	autofree char *in_bulk = list(stream, options);

	options.itrace.period = INT64_MAX;

	autofree char *singly = list(stream, options);

	CHECK(strcmp(in_bulk, singly) == 0);
}

/* The census of what is kept, which is a sound stream if the input was. It frees the criteria. */
static struct census filter(int stream, const struct census *input, struct criteria criteria)
{
	struct output out;
	autoclose int kept = scratch_open(&out);
	struct filter filter = { .criteria = criteria, .out = &out };
	struct stream_handler handler = filter_handler(&filter);
	enum status status = scratch_feed(stream, &handler, &filter, &out);

	filter_finish(&filter, false);
	error_free(output_close(&out, true));

	struct census census = take_census(kept, false);

	CHECK(input->status != STATUS_DONE || status != STATUS_DONE ||
	      census.status == STATUS_DONE);
	return census;
}

static void filter_by_names(int stream, const struct census *census)
{
	struct criteria criteria = { 0 };

	CHECK(parse_numbers("0", &criteria.cpus));
	if (census->stages & STAGE_DECODE)
		CHECK(parse_times("1.000001,", &criteria.times) &&
		      parse_names("prog", &criteria.comms) &&
		      parse_names("prog", &criteria.binaries));
	if (census->stages & STAGE_SYMBOLIZE)
		CHECK(parse_names("outer,inner", &criteria.symbols));
	filter(stream, census, criteria);
}

static void compare_counts(int stream, const struct census *census, uint32_t last)
{
	struct listing_options every = { .itrace.period = census->stepped / MAX_SAMPLES + 1 };
	uint64_t user = filter(stream, census, (struct criteria){ .user = true }).stepped;
	uint64_t kernel = filter(stream, census, (struct criteria){ .kernel = true }).stepped;

	CHECK(user + kernel == census->stepped);
	CHECK(filter(stream, census, (struct criteria){ .last = last }).stepped <= census->stepped);
	CHECK(filter(stream, census, (struct criteria){ .last = UINT32_MAX }).stepped ==
	      census->stepped);
	CHECK(count_lines(stream, (struct listing_options){ .ranges = true }) == census->ranges);
	CHECK(every.itrace.period > 1 || count_lines(stream, every) == census->stepped);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint32_t decoded = STAGE_ORDER | STAGE_DECODE;
	autoclose int stream = scratch_stream(data, size);
	size_t choice = size / FRAME_ALIGNMENT;
	bool json = choice % 2;
	struct census census = take_census(stream, json);

	free(print(stream, (struct printer){ .frames = { .records = true, .json = json } }));
	free(print(stream, (struct printer){
				   .frames = { .packets = true, .verbose = true, .json = json } }));
	list_all_details(stream, &census, json);
	compare_paths(stream, choice / 2 % 2);
	filter_by_names(stream, &census);
	if (census.streams == 1 && census.status == STATUS_DONE &&
	    (census.stages & (decoded | STAGE_PROFILE)) == decoded)
		compare_counts(stream, &census, choice % 3 + 1);
	return 0;
}
