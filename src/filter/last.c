#include "filter/last.h"

#include <unistd.h>

#include "base/file.h"
#include "stream/reader.h"

#define FIRST_TRIM (32 * MIB)

/* A stage's output has the other frames already, but the next file needs them. */
static struct error *filter_frames(struct stream_reader *reader, struct flow_filter *filter,
				   bool copies_all)
{
	struct frame frame;
	struct record record;

	TRY(stream_begin(reader));
	for (;;) {
		TRY(stream_next(reader, &frame, &record));
		if (frame.type == FRAME_END)
			return NULL;
		if (copies_all && !flow_filter_writes(frame.type))
			filter_write_frame(&filter->writer, &frame);
		TRY(flow_filter_add(filter, &frame, &record));
	}
}

static struct error *open_file(struct last_branches *last)
{
	int fd = -1;
	struct error *error = file_open_temporary(NULL, &fd);

	output_adopt(&last->file, fd, "the temporary file of --last");
	stream_write_header(&last->file, last->stages);
	return error;
}

/* Closes the file, and filters it into `out`: the stage's output, or the next file. */
static struct error *trim(struct last_branches *last, struct output *out)
{
	struct criteria everything = { 0 };
	struct flow_filter filter = { .criteria = &everything,
				      .branch_counts = &last->branch_counts,
				      .branch_limit = last->limit };
	bool goes_on = out == &last->file;
	CLEANUP(input_close) struct input in;

	input_adopt(&in, dup(last->file.fd), last->file.name);
	in.regular = false; /* it is read to its end after Ctrl-C too */
	stream_write_end(&last->file, STATUS_DONE);

	struct error *error = output_close(&last->file, true);

	last->file = (struct output){ .fd = -1 };
	TRY(error);
	lseek(in.fd, 0, SEEK_SET);
	TRY(goes_on ? open_file(last) : NULL);
	flow_filter_begin(&filter, last->stages, out);
	error = filter_frames(&(struct stream_reader){ .in = &in }, &filter, goes_on);
	if (goes_on) /* as the feeder does, with an empty dictionary */
		filter_write_reset(&filter.writer);
	flow_filter_end(&filter);
	return error_within(error, "%s", in.name);
}

struct error *last_begin(struct last_branches *last, struct flow_filter *feeder, uint32_t stages)
{
	*last = (struct last_branches){ .stages = stages,
					.limit = feeder->criteria->last,
					.branch_counts = THREAD_TABLE(uint64_t),
					.feeder = feeder,
					.trim_at = FIRST_TRIM };
	feeder->branch_counts = &last->branch_counts;
	flow_filter_begin(feeder, stages, &last->file);
	return open_file(last);
}

static uint64_t file_size(const struct last_branches *last)
{
	return (uint64_t)lseek(last->file.fd, 0, SEEK_CUR);
}

struct error *last_add(struct last_branches *last, const struct frame *frame)
{
	uint16_t type = frame->type;

	/* Flow cannot be read without these. */
	if (type == FRAME_RECORDING || type == FRAME_SOURCE || type == FRAME_IMAGE ||
	    type == FRAME_SYMBOL || type == FRAME_LINE)
		filter_write_frame(&last->feeder->writer, frame);
	if (!frame_is_flow(type) || (!last->file.error && file_size(last) < last->trim_at))
		return NULL;
	filter_writer_restart(&last->feeder->writer);
	TRY(trim(last, &last->file));
	last->trim_at = FIRST_TRIM + 2 * file_size(last);
	return NULL;
}

struct error *last_end(struct last_branches *last, struct output *out)
{
	struct error *error = NULL;

	flow_filter_end(last->feeder);
	if (last->file.fd >= 0)
		error = trim(last, out);
	else /* the failure has been returned already */
		error_free(output_close(&last->file, false));
	thread_table_free(&last->branch_counts);
	return error;
}
