/* The programs that count calls and instructions, on any stream: their results must agree. */
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "calls/calls.h"
#include "diff/diff.h"
#include "inject/inject.h"
#include "latency/latency.h"
#include "profile/input.h"
#include "profile/output.h"
#include "scratch.h"

#define MAX_SAMPLES 256 /* a block may claim a billion instructions */

/* No file that a stream names is opened: segments and lines come from partial profiles. */
static enum status count(int fd, struct profile *profile)
{
	profile_init(profile);

	enum status status =
		scratch_feed(fd, &profile_reading,
			     &(struct profile_input){
				     profile, &(struct profile_request){ .format = FORMAT_PARTIAL },
				     .reads_files = false },
			     NULL);

	profile_sort(profile);
	return status;
}

static void write_every_format(const struct profile *profile)
{
	struct output out;

	output_adopt(&out, open("/dev/null", O_WRONLY), "output");
	for (enum profile_format format = 0; format <= FORMAT_PARTIAL; format++) {
		struct profile_request request = { .format = format, .base = BASE_LOAD };

		error_free(profile_write(&out, profile, &request));
		if (profile->binaries.count)
			request.binary = binary_path(*vec_last(&profile->binaries));
		error_free(profile_write(&out, profile, &request));
	}
	error_free(output_close(&out, true));
}

static int write_partial(struct output *out, const struct profile *profile)
{
	int fd = scratch_open(out);

	error_free(
		profile_write(out, profile, &(struct profile_request){ .format = FORMAT_PARTIAL }));
	output_flush(out);
	return fd;
}

/* A partial profile is read without complaint, and written again as the same bytes. */
static void check_partial(const struct profile *profile)
{
	struct output first, second;
	struct profile copy;
	size_t first_size, second_size;
	int fd = write_partial(&first, profile);

	if (count(fd, &copy) != STATUS_DONE)
		abort();

	autofree char *before = scratch_close(&first, fd, &first_size);
	autofree char *after = scratch_close(&second, write_partial(&second, &copy), &second_size);

	if (first_size != second_size || memcmp(before, after, first_size) != 0)
		abort();
	profile_free(&copy);
}

static char *follow_calls(int stream, struct calls calls)
{
	struct output out;
	int fd = scratch_open(&out);

	calls.out = &out;
	calls_start(&calls);

	struct stream_handler handler = calls_reading(&calls);

	scratch_feed(stream, &handler, &calls, NULL);
	calls_finish(&calls);
	return scratch_close(&out, fd, &(size_t){ 0 });
}

/* The bits of `choice` pick a format and its options. */
static void write_calls(int stream, size_t choice)
{
	static const struct calls_format *const formats[] = { &calls_tree, &calls_flame_graph,
							      &calls_timeline, &calls_perfetto };
	const struct calls_format *format = formats[choice & 3];

	free(follow_calls(stream, (struct calls){ .format = format,
						  .weight = format == &calls_tree
								    ? WEIGHT_INSTRUCTIONS
								    : (choice >> 5) % WEIGHT_COUNT,
						  .falls_back = true,
						  .tail_calls = choice & 4,
						  .inlined = choice & 8,
						  .max_depth = choice & 16 ? 2 : SIZE_MAX }));
	free(follow_calls(stream, (struct calls){ .format = &calls_backtrace,
						  .tail_calls = true,
						  .json = choice & 1,
						  .max_depth = SIZE_MAX }));
}

static void measure_latency(int stream, const char *function)
{
	struct latency latency = { .options = { .function = function, .slowest = 2 } };
	struct output out;

	close(scratch_open(&out));
	latency_init(&latency);
	scratch_feed(stream, &latency_handler, &latency, NULL);
	if (latency_finish(&latency))
		abort();
	latency_write_text(&latency, &out);
	latency_write_json(&latency, &out);
	latency_free(&latency);
	error_free(output_close(&out, true));
}

/* A run does not differ from itself. */
static void compare_with_itself(int stream)
{
	struct diff diff = { .all_weights = true };
	enum status status = STATUS_DONE;

	diff_init(&diff);
	for (unsigned run = 0; run < 2 && status == STATUS_DONE; run++) {
		diff_begin_run(&diff, run);
		status = scratch_feed(stream, &diff_handler, &diff, NULL);
	}
	if (status == STATUS_DONE && (diff_finish(&diff) || diff_found_any(&diff)))
		abort();
	diff_free(&diff);
}

static uint64_t folded_total(int stream)
{
	autofree char *text = follow_calls(
		stream, (struct calls){ .format = &calls_folded, .max_depth = SIZE_MAX });
	uint64_t total = 0;

	for (char *rest = text, *line; *(line = strsep(&rest, "\n"));)
		total += strtoull(strrchr(line, ' '), NULL, 10);
	return total;
}

/* The independent count: every step's block, and every instruction with no path. */
struct census {
	struct flow_reader reader;
	uint64_t stepped, named;
	bool has_partial;
};

static void add_steps(void *self, UNUSED const struct track *track, const uint32_t *steps,
		      size_t count)
{
	struct census *census = self;
	const struct catalog *catalog = &census->reader.catalog;

	for (size_t i = 0; i < count; i++) {
		uint32_t instructions = catalog->blocks.items[step_block(steps[i])].count;

		census->stepped += instructions;
		census->named += catalog->stages & STAGE_SYMBOLIZE ? instructions : 0;
	}
}

static void add_no_path(void *self, UNUSED const struct track *track, const struct mark *mark)
{
	struct census *census = self;

	if (mark->kind == MARK_NO_PATH && census->reader.catalog.stages & STAGE_SYMBOLIZE)
		census->named += mark->value;
}

static struct error *begin(void *self, uint32_t stages)
{
	static const struct flow_visitor visitor = { .steps = add_steps, .mark = add_no_path };
	struct census *census = self;

	flow_reader_init(&census->reader, stages, &visitor, census);
	census->has_partial |= stages & STAGE_PROFILE;
	return NULL;
}

static struct error *take(void *self, const struct frame *frame, const struct record *record)
{
	return flow_read(&((struct census *)self)->reader, frame, record);
}

static struct error *end(void *self, UNUSED enum status status)
{
	flow_reader_free(&((struct census *)self)->reader);
	return NULL;
}

static uint64_t profile_total(const struct profile *profile)
{
	uint64_t total = 0;

	vec_each(binary, &profile->binaries)
		table_each(const struct profile_function, function, &(*binary)->functions)
			total += function->instructions;
	return total;
}

static void inject(int stream, uint64_t period, bool piped)
{
	struct itrace itrace = {
		.branches = piped, .gaps = true, .period = period, .history = 4, .chain = 8
	};
	struct injector injector;
	struct output out;

	close(scratch_open(&out));
	injector_init(&injector, &itrace, &out, piped);
	scratch_feed(stream, &injector_reading, &injector, NULL);
	error_free(injector_finish(&injector));
	error_free(output_close(&out, true));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct stream_handler counting = { .needs = STAGE_DECODE,
							.takes_counts = true,
							.begin = begin,
							.frame = take,
							.end = end };
	autoclose int stream = scratch_stream(data, size);
	struct census census = { 0 };
	struct profile profile;

	scratch_feed(stream, &counting, &census, NULL);
	count(stream, &profile);
	write_every_format(&profile);
	check_partial(&profile);

	uint64_t folded = folded_total(stream);

	if (!census.has_partial && profile_total(&profile) != census.named)
		abort();
	if (!census.has_partial && profile.stages & STAGE_SYMBOLIZE && folded != census.named)
		abort();
	profile_free(&profile);
	write_calls(stream, hash_bytes(data, size));
	measure_latency(stream, size / FRAME_ALIGNMENT % 2 ? "inner" : NULL);
	compare_with_itself(stream);
	inject(stream, census.stepped / MAX_SAMPLES + 1, size / FRAME_ALIGNMENT % 2);
	return 0;
}
