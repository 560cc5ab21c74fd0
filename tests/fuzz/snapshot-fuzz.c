/* A snapshot directory. Form feeds part the input into its files, in the order of `names`. */
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "demuxed.h"

static const char *const names[] = { "snapshot.ini", "trace.ini", "core.ini",
				     "etm.ini",	     "other.ini", "etb.bin" };

static void write_file(const char *path, const uint8_t *data, size_t size, bool is_ini)
{
	autofree uint8_t *copy = xmemdup(data, size);
	autoclose int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);

	/* No name in it may lead out of the directory. */
	for (size_t i = 0; is_ini && i < size; i++)
		if (copy[i] == '/' || copy[i] == '\\')
			copy[i] = '_';
	if (!file_write(fd, copy, size))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	autofree char *directory = xasprintf("%s/snapshot.XXXXXX", getenv("TMPDIR") ?: "/tmp");
	const uint8_t *end = data + size;
	char *paths[ARRAY_SIZE(names)];

	if (!mkdtemp(directory))
		abort();
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		bool is_ini = i + 1 < ARRAY_SIZE(names);
		const uint8_t *stop = (is_ini ? memchr(data, '\f', end - data) : NULL) ?: end;

		paths[i] = xasprintf("%s/%s", directory, names[i]);
		write_file(paths[i], data, stop - data, is_ini);
		data = stop + (stop < end);
	}
	check_demuxed(directory, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		unlink(paths[i]);
		free(paths[i]);
	}
	rmdir(directory);
	return 0;
}
