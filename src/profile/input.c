#include "profile/input.h"

#include "profile/files.h"

static bool wants_lines(const struct profile_input *input)
{
	return input->reads_files &&
	       (input->request->format == FORMAT_LCOV || input->request->format == FORMAT_PARTIAL);
}

/* A packed stream's files go with it, so this cannot wait for the output. */
static void read_files(struct profile_input *input, struct profile_binary *binary,
		       const struct image_record *image)
{
	const struct catalog *catalog = &input->sharer.reader.catalog;
	bool segments = input->reads_files && !binary->segments.count &&
			profile_needs_segments(input->request, image->kind);
	bool lines = wants_lines(input) && !binary->rows.count && catalog->stages & STAGE_LINES;

	if ((!segments && !lines) || !binary_is_named(binary, input->request->binary))
		return;

	struct debug_info *info = debug_info_open(input->image_files, image);

	if (segments)
		read_segments(binary, image, info);
	if (lines)
		read_source(input->profile, binary, catalog, info);
	debug_info_close(info);
}

static struct error *begin(void *self, uint32_t stages)
{
	struct profile_input *input = self;
	struct profile *profile = input->profile;
	struct sharer *sharer = &input->sharer;
	enum profile_format format = input->request->format;
	uint32_t needs = (format == FORMAT_TOP || profile->weight ? STAGE_SYMBOLIZE : 0U) |
			 (format == FORMAT_LCOV ? STAGE_LINES : 0U);

	*sharer = (struct sharer){ 0 };
	if (profile->weight)
		sharer_init(sharer, stages, &counter_visitor, &input->counter);
	else
		flow_reader_init(&sharer->reader, stages, &counter_visitor, &input->counter);
	sharer->reader.ignores =
		profile->weight ? 0 : FLOW_IGNORES_CYCLES | FLOW_IGNORES_TIME | FLOW_IGNORES_ORDER;
	input->counter = (struct counter){ profile, &sharer->reader.catalog,
					   .sharer = profile->weight ? sharer : NULL };
	input->partial = (struct partial_reader){ profile, .catalog = &sharer->reader.catalog };
	input->image_files = image_files_new();
	TRY(error_within(stream_require(stages, needs), "%s",
			 stages & STAGE_PROFILE
				 ? "a partial profile, made too early for this format"
				 : "this format needs names"));
	profile->stages &= stages;
	return NULL;
}

static struct error *take_frame(void *self, const struct frame *frame, const struct record *record)
{
	struct profile_input *input = self;
	struct catalog *catalog = &input->sharer.reader.catalog;

	if (catalog->stages & STAGE_PROFILE) {
		TRY(catalog_add(catalog, frame, record));
		return partial_read(&input->partial, frame);
	}
	if (input->reads_files && input->request->format != FORMAT_TOP)
		TRY(image_files_add(input->image_files, record));
	if (!input->profile->weight)
		return flow_read(&input->sharer.reader, frame, record);
	if (frame_is_flow(frame->type))
		TRY(weight_check(catalog, input->profile->weight));
	return sharer_add(&input->sharer, frame, record);
}

static struct error *end(void *self, UNUSED enum status status)
{
	struct profile_input *input = self;
	const struct flow_reader *reader = &input->sharer.reader;
	binary_vec *binaries = &input->counter.binaries;

	sharer_finish(&input->sharer);
	counter_finish(&input->counter, reader);
	for (size_t id = 1; id < binaries->count; id++)
		if (binaries->items[id])
			read_files(input, binaries->items[id], &reader->catalog.images.items[id]);
	vec_free(binaries);
	image_files_free(input->image_files);
	sharer_free(&input->sharer);
	return partial_finish(&input->partial);
}

const struct stream_handler profile_reading = {
	.needs = STAGE_DECODE,
	.takes_counts = true,
	.begin = begin,
	.frame = take_frame,
	.end = end,
};
