#include "demux/input.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "demux/dump/snapshot.h"
#include "demux/perf/recording.h"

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
	in.hook = options->hook;

	struct error *error = options->buffer
				      ? misuse("--buffer applies only to a snapshot directory")
			      : options->raw ? bare_read(demux, &in, options->raw)
					     : perf_recording_read(demux, &in, kcore_dir);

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

	autofree char *index = xasprintf("%s/" SNAPSHOT_INDEX, directory);
	autofree char *data = xasprintf("%s/data", directory);
	autofree char *kcore_dir = xasprintf("%s/kcore_dir", directory);

	if (!access(index, F_OK))
		return snapshot_read(demux, directory, options->buffer, options->hook);

	int fd = file_open_regular(data);

	if (fd < 0 && (errno == ENOENT || errno == EINVAL))
		return error_new("this directory has neither a " SNAPSHOT_INDEX
				 " nor perf's data file");
	return fd < 0 ? error_system("data")
		      : read_file(demux, fd, path, access(kcore_dir, F_OK) ? NULL : kcore_dir,
				  options);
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
