#include "demux/input.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "demux/dump/snapshot.h"
#include "demux/perf/recording.h"
#include "perf/format.h"

/* Enough to tell text from other bytes. */
#define SAMPLE_SIZE 104

/* What a path names: a snapshot, or else a file to read. */
struct demux_input {
	char *snapshot, *kcore_dir; /* absolute paths, or NULL */
	bool has_file;
	struct input file;
};

static void close_input(struct demux_input *input)
{
	free(input->snapshot);
	free(input->kcore_dir);
	if (input->has_file)
		input_close(&input->file);
}

static struct error *misuse(const char *message)
{
	struct error *error = error_new("%s", message);

	error->status = STATUS_USAGE;
	return error;
}

static struct error *adopt_file(struct demux_input *input, int fd, const char *name,
				const struct demux_options *options)
{
	if (fd < 0)
		return error_system("cannot open");
	input_adopt(&input->file, fd, name);
	input->file.hook = options->hook;
	input->has_file = true;
	return options->buffer ? misuse("--buffer applies only to a snapshot directory") : NULL;
}

static struct error *open_directory(struct demux_input *input, const char *path,
				    const struct demux_options *options)
{
	autofree char *directory = realpath(path, NULL);

	if (!directory)
		return error_system("cannot open");
	if (options->raw)
		return misuse("--raw takes a file, not a directory");

	autofree char *index = xasprintf("%s/" SNAPSHOT_INDEX, directory);
	autofree char *data = xasprintf("%s/data", directory);
	autofree char *kcore_dir = xasprintf("%s/kcore_dir", directory);

	if (!access(index, F_OK)) {
		input->snapshot = xstrdup(directory);
		return NULL;
	}
	if (!access(kcore_dir, F_OK))
		input->kcore_dir = xstrdup(kcore_dir);

	int fd = file_open_regular(data);

	if (fd < 0 && (errno == ENOENT || errno == EINVAL))
		return error_new("this directory has neither a " SNAPSHOT_INDEX
				 " nor perf's data file");
	return adopt_file(input, fd, path, options);
}

static struct error *open_path(struct demux_input *input, const char *path,
			       const struct demux_options *options)
{
	struct stat status;

	if (!stat(path, &status) && S_ISDIR(status.st_mode))
		return open_directory(input, path, options);
	if (strcmp(basename(path), SNAPSHOT_INDEX) == 0) {
		autofree char *directory = xasprintf("%.*s.", (int)(basename(path) - path), path);

		return open_directory(input, directory, options);
	}
	return adopt_file(input, open(path, O_RDONLY | O_CLOEXEC), path, options);
}

static bool has_magic(struct bytes bytes, const char *magic)
{
	return bytes.size >= strlen(magic) && memcmp(bytes.data, magic, strlen(magic)) == 0;
}

static bool is_text(struct bytes bytes)
{
	for (size_t i = 0; i < bytes.size; i++)
		if (iscntrl(bytes.data[i]) && !isspace(bytes.data[i]))
			return false;
	return true;
}

static const char *identify(struct bytes start)
{
	static const struct {
		const char *magic, *description;
	} kinds[] = {
		{ "2ELIFREP", "big-endian perf data, which is not supported" },
		{ "PERFFILE", "perf data in a format older than CoreSight support" },
		{ STREAM_MAGIC, "a cs-pipe stream already; leave cs-demux out" },
		{ "\177ELF", "an ELF file, not a recording" },
		{ "\037\213", "gzip data; expand it first" },
		{ "\3757zXZ", "xz data; expand it first" },
		{ "BZh", "bzip2 data; expand it first" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (has_magic(start, kinds[i].magic))
			return kinds[i].description;
	return is_text(start) ? "text, not perf data"
			      : "not perf data; for a bare trace dump, use --raw";
}

static struct error *read_recording(struct demux *demux, struct demux_input *input,
				    bool *reached_end)
{
	struct input *in = &input->file;
	struct bytes start = input_peek(in, strlen(PERF_MAGIC));

	if (!start.size)
		return input_error(in) ?: error_new("the input is empty");
	if (memcmp(start.data, PERF_MAGIC, start.size) != 0)
		return error_new("this is %s", identify(input_peek(in, SAMPLE_SIZE)));
	return perf_recording_read(demux, in, input->kcore_dir, reached_end);
}

/* Moves to the next recording, if any. Zeros before it are padding, as dd and tar add. */
static bool find_next_recording(struct input *in)
{
	for (size_t zeros; (zeros = count_leading(input_peek(in, DEFRAME_SLICE / 16), 0));)
		input_skip(in, zeros);
	input_detect_compression(in);

	struct bytes next = input_peek(in, strlen(PERF_MAGIC));

	if (perf_has_magic(next))
		return true;
	if (next.size)
		warn_user("%s: what follows the recording, from byte %" PRIu64
			  ", is not perf data, and was not read",
			  in->name, in->position);
	input_skip(in, UINT64_MAX); /* checks zstd's checksum, and spares a writer SIGPIPE */
	return false;
}

enum status demux_path(const char *path, const struct demux_options *options, struct output *out)
{
	CLEANUP(close_input) struct demux_input input = { 0 };
	bool is_stdin = !path || strcmp(path, "-") == 0, more;
	const char *name = is_stdin ? "stdin" : path;
	struct error *error = is_stdin ? adopt_file(&input, dup(STDIN_FILENO), name, options)
				       : open_path(&input, path, options);
	enum status status = STATUS_DONE;
	struct demux demux;

	do {
		demux_init(&demux, out);
		more = false;
		if (input.snapshot) {
			error = snapshot_read(&demux, input.snapshot, options->buffer,
					      options->hook);
		} else if (options->raw) {
			error = error ?: bare_read(&demux, &input.file, options->raw);
		} else {
			error = error ?: read_recording(&demux, &input, &more);
			more = more && find_next_recording(&input.file);
			error = error ?: input_error(&input.file);
		}
		status = status_worse(status, demux_finish(&demux, name, error));
		error = NULL;
	} while (more && status != STATUS_INTERRUPTED && !out->error);
	return status;
}
