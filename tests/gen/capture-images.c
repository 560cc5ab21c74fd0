#include "capture-images.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool images_contain(const struct capture *capture, uint64_t address)
{
	for (size_t i = 0; i < capture->images.count; i++) {
		const struct segment *segment = &capture->images.items[i].segment;

		if (address - segment->address < segment->size)
			return true;
	}
	return false;
}

/* As QEMU does: in the sysroot if it is there, and otherwise on the host. */
static const struct binary *find_guest_binary(const struct image_reader *reader, const char *path)
{
	char *inside;

	if (asprintf(&inside, "%s%s", reader->sysroot, path) < 0)
		die("out of memory");
	const struct binary *binary =
		binary_find(path[0] == '/' && access(inside, F_OK) == 0 ? inside : path);
	free(inside);
	return binary;
}

static void add_image(struct capture *capture, const struct binary *binary, struct segment segment)
{
	capture_add_step(capture, STEP_IMAGE, capture->images.count);
	*list_add(&capture->images) = (struct image){ binary, segment };
}

static void add_loaded(struct capture *capture, const struct binary *binary, uint64_t bias)
{
	for (size_t i = 0; i < binary->segments.count; i++) {
		struct segment segment = binary->segments.items[i];

		segment.address += bias;
		add_image(capture, binary, segment);
	}
}

/* A dynamic program's entry point is its interpreter's. */
static void add_interpreter(struct image_reader *reader, uint64_t entry)
{
	const char *path = reader->capture->program->interpreter;

	if (!path)
		return;
	const struct binary *interpreter = find_guest_binary(reader, path);
	if (!interpreter)
		die("%s is not in %s", path, reader->sysroot);
	add_loaded(reader->capture, interpreter, entry - interpreter->entry);
}

static uint64_t call_argument(const char *call, unsigned n)
{
	const char *at = strchr(call, '(');

	while (at && n--)
		at = strchr(at + 1, ',');
	if (!at)
		die("cannot read QEMU's log: %s", call);
	return strtoull(at + 1, NULL, 0);
}

static void finish_mmap(struct image_reader *reader, uint64_t address)
{
	const char *call = reader->call;
	uint64_t size = call_argument(call, 1), fd = call_argument(call, 4);

	if (!strstr(call, "PROT_EXEC") || fd >= MAX_DESCRIPTORS || !reader->opened[fd])
		return;
	const struct binary *binary = find_guest_binary(reader, reader->opened[fd]);
	struct segment segment = {
		.address = address,
		.offset = call_argument(call, 5) * (starts_with(call, "mmap2") ? PAGE_BYTES : 1),
		.size = size + padding_to(size, PAGE_BYTES),
	};
	if (binary)
		add_image(reader->capture, binary, segment);
}

static void finish_open(struct image_reader *reader, uint64_t fd)
{
	const char *first = strchr(reader->call, '"'), *last = strrchr(reader->call, '"');

	if (fd >= MAX_DESCRIPTORS || first == last)
		return;
	free(reader->opened[fd]);
	reader->opened[fd] = strndup(first + 1, last - first - 1);
}

static void finish_call(struct image_reader *reader, const char *result)
{
	if (isdigit((uint8_t)*result) && starts_with(reader->call, "mmap"))
		finish_mmap(reader, strtoull(result, NULL, 0));
	else if (isdigit((uint8_t)*result) && starts_with(reader->call, "open"))
		finish_open(reader, strtoull(result, NULL, 0));
	free(reader->call);
	reader->call = NULL;
}

/* "PID name(arguments) = result", where a dump of the memory layout can precede " = ". */
static void start_call(struct image_reader *reader, const char *line)
{
	const char *call = line + strspn(line, "0123456789");

	if (*call++ != ' ')
		return;
	if (starts_with(call, "clone(") || starts_with(call, "fork(") ||
	    starts_with(call, "vfork("))
		die("the program starts a thread or a process, and QEMU's log would mix the two");
	free(reader->call);
	reader->call = copy_string(call);
	const char *result = strstr(call, ") = ");
	if (result)
		finish_call(reader, result + 4);
}

static uint64_t value_after(const char *line, const char *label)
{
	return strtoull(line + strlen(label), NULL, 16);
}

void images_read_line(struct image_reader *reader, const char *line)
{
	const struct binary *program = reader->capture->program;

	if (starts_with(line, "start_code "))
		add_loaded(reader->capture, program,
			   value_after(line, "start_code") - program->code_start);
	else if (starts_with(line, "entry "))
		add_interpreter(reader, value_after(line, "entry"));
	else if (starts_with(line, " = ") && reader->call)
		finish_call(reader, line + 3);
	else if (isdigit((uint8_t)line[0]))
		start_call(reader, line);
}
