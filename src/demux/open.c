#include "demux/open.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "demux/device.h"
#include "demux/perf.h"
#include "demux/snapshot.h"

static struct error *misuse(const char *message)
{
	struct error *error = error_new("%s", message);

	error->status = STATUS_USAGE;
	return error;
}

/* Takes over the descriptor. */
static struct error *read_file(struct demux *demux, int fd, const char *name, const char *kcore_dir,
			       const struct demux_options *options)
{
	struct input in;

	input_adopt(&in, fd, name);
	in.downstream = demux->writer.out;

	struct error *error = options->buffer
				      ? misuse("--buffer applies only to a snapshot directory")
			      : options->raw ? capture_read_raw(demux, &in, options->raw)
					     : perf_read(demux, &in, kcore_dir);

	input_close(&in);
	return error;
}

static struct error *read_directory(struct demux *demux, const char *path,
				    const struct demux_options *options)
{
	autofree char *directory = realpath(path, NULL);

	if (!directory)
		return error_system("cannot open");
	if (options->raw)
		return misuse("--raw takes a file, not a directory");

	autofree char *index = snapshot_path(directory, SNAPSHOT_INDEX);
	autofree char *data = snapshot_path(directory, "data");
	autofree char *kcore_dir = snapshot_path(directory, "kcore_dir");

	if (!access(index, F_OK))
		return snapshot_read(demux, directory, options->buffer);
	if (access(data, F_OK))
		return error_new("this directory has neither a " SNAPSHOT_INDEX
				 " nor perf's data file");

	bool has_kcore = !access(kcore_dir, F_OK);
	int fd = file_open_regular(data);

	if (fd < 0)
		return error_new("data: %s", open_failure());
	return read_file(demux, fd, path, has_kcore ? kcore_dir : NULL, options);
}

static struct error *read_path(struct demux *demux, const char *path,
			       const struct demux_options *options)
{
	struct stat status;

	if (!stat(path, &status) && S_ISDIR(status.st_mode))
		return read_directory(demux, path, options);
	if (strcmp(basename(path), SNAPSHOT_INDEX) == 0) {
		autofree char *directory = xasprintf("%.*s.", (int)(basename(path) - path), path);

		return read_directory(demux, directory, options);
	}

	int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? error_system("cannot open") : read_file(demux, fd, path, NULL, options);
}

enum status demux_path(const char *path, const struct demux_options *options, struct output *out)
{
	struct demux demux;

	demux_init(&demux, out);
	if (path && strcmp(path, "-") != 0)
		return demux_finish(&demux, path, read_path(&demux, path, options));
	return demux_finish(&demux, "stdin",
			    read_file(&demux, dup(STDIN_FILENO), "stdin", NULL, options));
}
