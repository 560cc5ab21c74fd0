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

char *symfs_directory(const char *symfs, bool *flat)
{
	const char *comma = access(symfs, F_OK) == 0 ? NULL : strrchr(symfs, ',');

	*flat = comma && strcmp(comma, ",flat") == 0;
	if (*flat || (comma && strcmp(comma, ",hierarchy") == 0))
		return must_have(strndup(symfs, (size_t)(comma - symfs)));
	return xstrdup(symfs);
}

static struct error *check_symfs(const char *symfs)
{
	bool flat;
	autofree char *directory = symfs_directory(symfs, &flat);

	return check_directory(directory);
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

/* A file's writable data may hold code too, but yields to any other file's code. */
struct given_maps {
	map_vec code, data;
};

static void add_map(struct given_maps *maps, const char *path, struct elf_segment segment)
{
	map_vec *list = segment.executable ? &maps->code : &maps->data;

	vec_push(list, (struct map_record){ .pid = NONE,
					    .tid = NONE,
					    .start = segment.address,
					    .size = segment.size,
					    .offset = segment.offset,
					    .kind = MAP_DUMP,
					    .spaces = SPACE_ANY,
					    .cpu = NONE,
					    .path = path });
}

/* Overlays take turns at one address, and the trace does not say which ran. */
static bool is_overlay(const struct binary *file, const struct elf_segment *segment)
{
	vec_each(other, &file->segments)
		if (other->executable &&
		    other->address - other->offset != segment->address - segment->offset &&
		    other->address < segment->address + segment->size &&
		    segment->address < other->address + other->size)
			return true;
	return false;
}

/* With an address, the file is moved so that its first segment lies there. */
static struct error *add_segments(struct given_maps *maps, const char *path,
				  const struct binary *file, const uint64_t *address)
{
	bool has_code = false;

	TRY(check_arm(file, path));
	vec_each(segment, &file->segments) {
		struct elf_segment moved = *segment;

		if (address)
			moved.address += *address - file->first_address;
		has_code |= segment->executable;
		if (segment->executable && is_overlay(file, segment))
			warn_user("%s: overlays share address %#" PRIx64
				  ", so none is used; give the one "
				  "that ran as raw bytes, with --image FILE@ADDRESS",
				  path, moved.address);
		else if (segment->executable || segment->writable)
			add_map(maps, path, moved);
	}
	return has_code && binary_has_code(file) ? NULL
						 : error_new("%s: no segment holds code", path);
}

/*
 * objcopy's name for the file's format, if its first line is a record of Intel HEX or an S-record.
 */
static const char *text_format_of(const struct binary *file)
{
	autofree char *text = binary_text(file, 2 * KIB);
	const char *line = text + strspn(text, " \t\r\n");
	size_t digits = *line ? strspn(line + 1, "0123456789ABCDEFabcdef") : 0;

	if (digits < 9 || !line[1 + digits] || !strchr(" \t\r\n", line[1 + digits]))
		return NULL;
	return *line == ':' ? "ihex" : *line == 'S' ? "srec" : NULL;
}

static struct error *add_raw(struct given_maps *maps, const char *path, const struct binary *file,
			     const uint64_t *address)
{
	const char *format = text_format_of(file);

	if (format)
		return error_new(
			"%s: %s, which is text; give the ELF file, or convert it with `objcopy "
			"-I %s -O binary %s code.bin` and give code.bin@ADDRESS, the lowest that "
			"`objdump -h` shows for it",
			path, *format == 'i' ? "Intel HEX" : "an S-record file", format, path);
	if (!address)
		return error_new("%s: not an ELF file; say where it lies with FILE@ADDRESS", path);
	add_map(maps, path,
		(struct elf_segment){
			.address = *address, .size = file->bytes.size, .executable = true });
	return NULL;
}

static struct error *add_image(const char *argument, struct names *names, struct given_maps *maps)
{
	autofree char *path = xstrdup(argument);
	uint64_t address;
	bool placed = take_address(path, &address);
	struct binary *file = binary_open(path);

	if (!file)
		return cannot_open(path);

	struct error *error = (file->elf ? add_segments : add_raw)(
		maps, names_intern(names, file->name), file, placed ? &address : NULL);

	binary_close(file);
	return error;
}

struct error *finding_options_read(const struct finding_options *options, struct names *names,
				   map_vec *maps)
{
	const struct {
		const char *option, *path;
		struct error *(*check)(const char *path);
	} all[] = {
		{ "--symfs", options->symfs, check_symfs },
		{ "--buildid-dir", options->buildid_dir, check_directory },
		{ "--vmlinux", options->vmlinux, check_kernel },
		{ "--guestvmlinux", options->guest_vmlinux, check_kernel },
		{ "--kallsyms", options->kallsyms, check_file },
		{ "--kcore", options->kcore, check_file_or_directory },
	};

	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		if (all[i].path)
			TRY(error_within(all[i].check(all[i].path), "%s", all[i].option));

	struct given_maps given = { *maps, { 0 } };
	struct error *error = NULL;

	for (size_t i = 0; !error && i < options->images.count; i++)
		error = add_image(options->images.items[i], names, &given);
	*maps = given.code;
	vec_append(maps, given.data.items, given.data.count);
	vec_free(&given.data);
	return error_within(error, "--image");
}
