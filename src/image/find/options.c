#include "image/find/options.h"

#include <ctype.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "image/elf/binary.h"

static struct error *cannot_open(const char *path)
{
	return errno == EINVAL ? error_new("%s: not a regular file", path)
			       : error_system("%s", path);
}

static struct error *check_directory(const char *path)
{
	struct stat status;

	if (stat(path, &status))
		return error_system("%s", path);
	return S_ISDIR(status.st_mode) ? NULL : error_new("%s: not a directory", path);
}

static struct error *check_file(const char *path)
{
	autoclose int fd = file_open_regular(path);

	return fd < 0 ? cannot_open(path) : NULL;
}

static struct error *check_file_or_directory(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode) ? NULL : check_file(path);
}

static struct error *check_arm(const struct binary *file, const char *path)
{
	if (!file->elf)
		return error_new("%s: not an ELF file", path);
	return binary_is_arm(file) ? NULL : error_new("%s: built for another architecture", path);
}

static struct error *check_kernel(const char *path)
{
	struct binary *file = binary_open(path);
	struct error *error = file ? check_arm(file, path) : cannot_open(path);

	binary_close(file);
	return error;
}

/* Cuts "@ADDRESS" off, unless it is part of a file's name. */
static bool take_address(char *argument, uint64_t *address)
{
	char *at = strrchr(argument, '@'), *end;

	if (!at || !isxdigit((unsigned char)at[1]) || access(argument, F_OK) == 0)
		return false;
	errno = 0;
	*address = strtoull(at + 1, &end, 16);
	if (errno || *end)
		return false;
	*at = '\0';
	return true;
}

static void add_map(map_vec *maps, const char *path, struct elf_segment segment)
{
	vec_push(maps, (struct map_record){ .pid = NONE,
					    .tid = NONE,
					    .start = segment.address,
					    .size = segment.size,
					    .offset = segment.offset,
					    .kind = MAP_DUMP,
					    .spaces = SPACE_ANY,
					    .cpu = NONE,
					    .path = path });
}

/* With an address, the file is moved so that its first segment lies there. */
static struct error *add_segments(map_vec *maps, const char *path, const struct binary *file,
				  const uint64_t *address)
{
	size_t before = maps->count;

	TRY(check_arm(file, path));
	vec_each(segment, &file->segments) {
		struct elf_segment moved = *segment;

		if (address)
			moved.address += *address - file->segments.items[0].address;
		if (segment->executable)
			add_map(maps, path, moved);
	}
	if (maps->count == before || !binary_has_code(file))
		return error_new("%s: no segment holds code", path);
	return NULL;
}

static struct error *add_image(const char *argument, struct names *names, map_vec *maps)
{
	autofree char *path = xstrdup(argument);
	uint64_t address;
	bool placed = take_address(path, &address);
	struct binary *file = binary_open(path);
	const char *name = file ? names_intern(names, file->name) : NULL;
	struct error *error = NULL;

	if (!file)
		error = cannot_open(path);
	else if (file->elf)
		error = add_segments(maps, name, file, placed ? &address : NULL);
	else if (placed)
		add_map(maps, name,
			(struct elf_segment){ .address = address, .size = file->bytes.size });
	else
		error = error_new("%s: not an ELF file; say where it lies with FILE@ADDRESS", path);
	binary_close(file);
	return error_within(error, "--image");
}

struct error *finding_options_read(const struct finding_options *options, struct names *names,
				   map_vec *maps)
{
	const struct {
		const char *option, *path;
		struct error *(*check)(const char *path);
	} all[] = {
		{ "--symfs", options->symfs, check_directory },
		{ "--buildid-dir", options->buildid_dir, check_directory },
		{ "--vmlinux", options->vmlinux, check_kernel },
		{ "--guestvmlinux", options->guest_vmlinux, check_kernel },
		{ "--kallsyms", options->kallsyms, check_file },
		{ "--kcore", options->kcore, check_file_or_directory },
	};

	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		if (all[i].path)
			TRY(error_within(all[i].check(all[i].path), "%s", all[i].option));
	vec_each(argument, &options->images)
		TRY(add_image(*argument, names, maps));
	return NULL;
}
