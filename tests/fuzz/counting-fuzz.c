/* cs-profile, cs-calls and cs-inject on any stream, and what must hold between their results. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "calls/calls.h"
#include "inject/inject.h"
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

static char *follow_calls(int stream, const struct calls_format *format)
{
	struct output out;
	struct calls calls = { .format = format, .out = &out };
	int fd = scratch_open(&out);

	calls_start(&calls);
	scratch_feed(stream, &calls_reading, &calls, NULL);
	calls_finish(&calls);
	return scratch_close(&out, fd, &(size_t){ 0 });
}

static uint64_t folded_total(int stream)
{
	autofree char *text = follow_calls(stream, &calls_folded);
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
	autoclose int stream = memfd_create("stream", 0);
	struct census census = { 0 };
	struct profile profile;

	if (!file_write_at(stream, data, size, 0))
		abort();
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
	free(follow_calls(stream, &calls_tree));
	free(follow_calls(stream, &calls_timeline));
	inject(stream, census.stepped / MAX_SAMPLES + 1, size / FRAME_ALIGNMENT % 2);
	return 0;
}
