/* The public calls of libcs-pipe: the stages' reader, with its errors kept as a status. */
#include "lib/cs-pipe.h"

#include <fcntl.h>
#include <setjmp.h>
#include <unistd.h>

#include "base/text.h"
#include "lib/batch.h"
#include "stream/reader.h"

enum phase {
	PHASE_CLOSED, /* the input could not be opened, or memory ran out */
	PHASE_OPEN,   /* nothing has been read */
	PHASE_AT_HEADER,
	PHASE_IN_STREAM,
	PHASE_ENDED,
};

struct cspipe {
	enum phase phase;
	char *name;
	struct input in;
	bool has_input;
	off_t origin; /* where the input began, or -1 for a pipe */
	struct stream_reader reader;
	struct lookups lookups;
	struct record_batch batch;
	struct cspipe_batch view;
	enum status status;
	char *message;
};

/* Set only while a call of the library runs on this thread. */
static _Thread_local jmp_buf *allocation_failure;

void out_of_memory(void)
{
	longjmp(*allocation_failure, 1);
}

/* Runs all that allocates. When memory runs out, what was half made is abandoned, and not freed. */
static void guarded(struct cspipe *stream, void (*work)(struct cspipe *, const void *),
		    const void *argument)
{
	jmp_buf failure;

	allocation_failure = &failure;
	if (setjmp(failure)) {
		free(stream->message);
		stream->message = NULL;
		stream->status = STATUS_FAILED;
		stream->phase = PHASE_CLOSED;
		batch_empty(&stream->batch);
	} else {
		work(stream, argument);
	}
	allocation_failure = NULL;
}

static const char *closing_reason(enum status status)
{
	return status == STATUS_INCOMPLETE ? "most of the trace could not be decoded; see cs-stat"
	       : status == STATUS_INTERRUPTED ? "a stage that made the stream was interrupted"
					      : "a stage that made the stream failed";
}

/* Keeps the first error of the worst status. */
static void note(struct cspipe *stream, struct error *error)
{
	if (error && status_worse(stream->status, error->status) != stream->status) {
		autofree char *message = xasprintf("%s: %s", stream->name,
						   error->message ?: closing_reason(error->status));
		char *printable = text_printable(message);

		free(stream->message);
		stream->message = printable;
		stream->status = error->status;
	}
	error_free(error);
}

static void open_input(struct cspipe *stream, const void *path)
{
	bool is_stdin = !path || strcmp(path, "-") == 0;

	stream->name = xstrdup(is_stdin ? "stdin" : path);

	int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			  : open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0) {
		note(stream, error_system("cannot open"));
		return;
	}
	input_adopt(&stream->in, fd, stream->name);
	stream->has_input = true;
	stream->origin = lseek(fd, 0, SEEK_CUR);
	stream->phase = PHASE_OPEN;
}

struct cspipe *cspipe_open(const char *path)
{
	struct cspipe *stream = calloc(1, sizeof(*stream));

	if (stream) {
		lookups_init(&stream->lookups);
		stream->batch.lookups = &stream->lookups;
		guarded(stream, open_input, path);
	}
	return stream;
}

static void stop_reading(struct cspipe *stream, UNUSED const void *argument)
{
	if (stream->phase == PHASE_IN_STREAM)
		batch_end_stream(&stream->batch);
	stream->phase = PHASE_ENDED;
}

void cspipe_close(struct cspipe *stream)
{
	if (!stream)
		return;
	guarded(stream, stop_reading, NULL);
	if (stream->has_input)
		input_close(&stream->in);
	batch_free(&stream->batch);
	lookups_free(&stream->lookups);
	free(stream->message);
	free(stream->name);
	free(stream);
}

static struct error *rewind_input(struct cspipe *stream)
{
	stop_reading(stream, NULL);
	if (stream->origin < 0)
		return error_new("a pipe cannot be read twice");

	int fd = lseek(stream->in.fd, stream->origin, SEEK_SET) < 0
			 ? -1
			 : fcntl(stream->in.fd, F_DUPFD_CLOEXEC, 0);

	if (fd < 0)
		return error_system("cannot read it again");
	input_close(&stream->in);
	input_adopt(&stream->in, fd, stream->name);
	return NULL;
}

static void start(struct cspipe *stream, const void *kinds)
{
	struct error *error = stream->phase == PHASE_OPEN ? NULL : rewind_input(stream);

	stream->status = STATUS_DONE;
	stream->batch.kinds = *(const unsigned *)kinds;
	stream->reader = (struct stream_reader){ .in = &stream->in };
	stream->phase = error ? PHASE_ENDED : PHASE_AT_HEADER;
	note(stream, error);
}

void cspipe_start(struct cspipe *stream, unsigned kinds)
{
	if (stream->phase != PHASE_CLOSED)
		guarded(stream, start, &kinds);
}

static struct error *read_header(struct cspipe *stream)
{
	static const struct stream_handler wanted = { .needs = STAGE_DECODE };

	TRY(stream_begin(&stream->reader));
	TRY(stream_check_stages(&wanted, stream->reader.header.stages));
	batch_begin_stream(&stream->batch, stream->reader.header.stages);
	stream->phase = PHASE_IN_STREAM;
	return NULL;
}

static struct error *read_frame(struct cspipe *stream, bool *was_last)
{
	struct frame frame;
	struct record record;

	TRY(stream_next(&stream->reader, &frame, &record));
	*was_last = frame.type == FRAME_END;
	if (*was_last)
		return error_status(record.end.status);
	return stream_locate(&stream->reader, batch_add(&stream->batch, &frame, &record));
}

static void fill(struct cspipe *stream, UNUSED const void *argument)
{
	if (stream->phase == PHASE_OPEN)
		note(stream, error_new("cspipe_start() was not called"));
	while (stream->phase == PHASE_AT_HEADER ||
	       (stream->phase == PHASE_IN_STREAM && !batch_fill(&stream->batch))) {
		bool was_last = false;
		struct error *error = stream->phase == PHASE_AT_HEADER
					      ? read_header(stream)
					      : read_frame(stream, &was_last);

		if (!error && !was_last)
			continue;
		note(stream, error);
		stop_reading(stream, NULL);
		if (stream_follows(&stream->reader))
			stream->phase = PHASE_AT_HEADER;
	}
}

const struct cspipe_batch *cspipe_next(struct cspipe *stream)
{
	struct record_batch *batch = &stream->batch;

	batch_empty(batch);
	guarded(stream, fill, NULL);
	stream->view = (struct cspipe_batch){ batch->ranges.items,   batch->ranges.count,
					      batch->branches.items, batch->branches.count,
					      batch->calls.items,    batch->calls.count,
					      batch->marks.items,    batch->marks.count };
	return batch_size(batch) ? &stream->view : NULL;
}

enum cspipe_status cspipe_status(const struct cspipe *stream)
{
	return (enum cspipe_status)stream->status;
}

const char *cspipe_message(const struct cspipe *stream)
{
	return stream->status ? stream->message ?: "out of memory" : NULL;
}

const struct cspipe_thread *cspipe_thread_of(const struct cspipe *stream, uint32_t id)
{
	return lookups_entry(&stream->lookups.threads, id);
}

const struct cspipe_place *cspipe_place_of(const struct cspipe *stream, uint32_t id)
{
	return lookups_entry(&stream->lookups.places, id);
}

const struct cspipe_image *cspipe_image_of(const struct cspipe *stream, uint32_t id)
{
	return lookups_entry(&stream->lookups.images, id);
}

const struct cspipe_symbol *cspipe_symbol_of(const struct cspipe *stream, uint32_t id)
{
	return lookups_entry(&stream->lookups.symbols, id);
}

const struct cspipe_line *cspipe_line_of(const struct cspipe *stream, uint32_t id)
{
	return lookups_entry(&stream->lookups.lines, id);
}
