#include "image/jit/jitdump.h"

#include <elf.h>
#include <fnmatch.h>

#include "base/cursor.h"

#define JITDUMP_MAGIC 0x4a695444
#define FLAG_ARCH_TIMESTAMP 1

/* V8 signs the header's padding, and adds the size of an ELF header to the address of each line. */
#define V8_PADDING 0xdeadbeef
#define V8_LINE_BIAS 0x40

#define WINDOW (32 * KIB)
#define MAX_DEBUG_RECORD (16 * MIB)

enum {
	JIT_CODE_LOAD,
	JIT_CODE_MOVE,
	JIT_CODE_DEBUG_INFO
};

struct jitdump_header {
	uint32_t magic, version, size, machine, padding, pid;
	uint64_t time, flags;
};

/* Every record begins with the first three members. A load's name follows, and its code ends it. */
struct jitdump_record {
	uint32_t type, size;
	uint64_t time;
	union {
		struct {
			uint64_t thread, vma, address, size, index;
		} load;
		struct {
			uint64_t thread, vma, old_address, address, size, index;
		} move;
		struct {
			uint64_t address, count;
		} debug;
	};
};

#define RECORD_SIZE(member)                                                                        \
	(offsetof(struct jitdump_record, member) + sizeof((struct jitdump_record){ 0 }.member))

struct jit_link {
	uint64_t key, value;
};

void jitdump_free(struct jitdump *dump)
{
	vec_free(&dump->functions);
	vec_free(&dump->window);
	vec_free(&dump->rows);
	table_free(&dump->by_index);
	table_free(&dump->debug_records);
	names_free(&dump->names);
}

bool path_is_jitdump(const char *path)
{
	return fnmatch("jit-[0-9]*.dump*", basename(path), 0) == 0;
}

static bool read_header(const struct binary *file, struct jitdump_header *header)
{
	return binary_read(file, 0, header, sizeof(*header)) == sizeof(*header) &&
	       header->magic == JITDUMP_MAGIC && header->size >= sizeof(*header) &&
	       (header->machine == EM_AARCH64 || header->machine == EM_ARM);
}

/* A writer that buffers has not written even the header at first. */
bool binary_is_jitdump(const struct binary *file)
{
	struct jitdump_header header;

	return read_header(file, &header) || !binary_read(file, 0, &header, 1);
}

/* A cursor over those bytes, or over as many as the file has yet. It lasts until the next. */
static struct cursor fetch(struct jitdump *dump, uint64_t offset, size_t size)
{
	byte_vec *window = &dump->window;

	if (offset < dump->window_offset || offset + size > dump->window_offset + window->count) {
		window->count = 0;
		window->count =
			binary_read(dump->file, offset, vec_reserve(window, MAX(size, WINDOW)),
				    MAX(size, WINDOW));
		dump->window_offset = offset;
	}

	size_t skipped = offset - dump->window_offset;

	return cursor_over(window->items + skipped, MIN(size, window->count - skipped));
}

static struct jitdump_record record_at(struct jitdump *dump, uint64_t offset)
{
	struct jitdump_record record = { 0 };
	struct cursor bytes = fetch(dump, offset, sizeof(record));

	memcpy(&record, bytes.at, bytes.left);
	return record;
}

static void set_link(struct table *links, uint64_t key, uint64_t value)
{
	((struct jit_link *)table_get(links, &key))->value = value;
}

static uint64_t link_of(const struct table *links, uint64_t key)
{
	const struct jit_link *link = table_find(links, &key);

	return link ? link->value : 0;
}

/* Returns whether the record places any code. */
static bool take_record(struct jitdump *dump, uint64_t at, const struct jitdump_record *record,
			struct jit_event *event)
{
	uint64_t number = 0, address = 0;

	if (record->type == JIT_CODE_DEBUG_INFO && record->size >= RECORD_SIZE(debug))
		set_link(&dump->debug_records, record->debug.address, at);
	if (record->type == JIT_CODE_MOVE && record->size >= RECORD_SIZE(move)) {
		number = link_of(&dump->by_index, record->move.index);
		address = record->move.address;
	}
	if (record->type == JIT_CODE_LOAD && record->load.size &&
	    record->load.size < subtract_saturating(record->size, RECORD_SIZE(load))) {
		address = record->load.address;
		vec_push(&dump->functions,
			 (struct jit_function){ at + record->size - record->load.size,
						record->load.size, at,
						link_of(&dump->debug_records, address) });
		table_remove(&dump->debug_records, &address);
		set_link(&dump->by_index, record->load.index, number = dump->functions.count);
	}
	if (number)
		*event = (struct jit_event){ record->time, address,
					     dump->functions.items[number - 1].offset,
					     dump->functions.items[number - 1].size };
	return number;
}

static bool begin(struct jitdump *dump)
{
	struct jitdump_header header;

	if (!read_header(dump->file, &header))
		return false;
	dump->created = header.time;
	dump->counts_ticks = header.flags & FLAG_ARCH_TIMESTAMP;
	dump->line_bias = header.padding == V8_PADDING ? V8_LINE_BIAS : 0;
	dump->next_record = header.size;
	dump->by_index = dump->debug_records = TABLE(struct jit_link, key);
	return true;
}

bool jitdump_next(struct jitdump *dump, struct jit_event *event)
{
	while (dump->next_record || begin(dump)) {
		uint64_t at = dump->next_record;
		uint32_t size = record_at(dump, at).size;

		if (size < RECORD_SIZE(time) || !fetch(dump, at + size - 1, 1).left)
			break;

		/* Only now is all of it sure to have been written. */
		struct jitdump_record record = record_at(dump, at);

		dump->next_record += size;
		if (take_record(dump, at, &record, event))
			return true;
	}
	return false;
}

const struct jit_function *jitdump_function_at(struct jitdump *dump, uint64_t offset)
{
	for (struct jit_event event; dump->next_record <= offset && jitdump_next(dump, &event);)
		continue;

	const struct jit_function *all = dump->functions.items;
	size_t begun = PARTITION_POINT(i, dump->functions.count, all[i].offset <= offset);

	return begun && offset - all[begun - 1].offset < all[begun - 1].size ? &all[begun - 1]
									     : NULL;
}

const char *jitdump_name(struct jitdump *dump, const struct jit_function *function)
{
	uint64_t start = function->record + RECORD_SIZE(load);
	struct cursor name = fetch(dump, start, MIN(function->offset - start, MAX_NAME));

	return names_intern(&dump->names, cursor_string(&name));
}

void jitdump_add_rows(struct jitdump *dump, const struct jit_function *function, line_row_vec *rows)
{
	if (!function->debug_record)
		return;

	struct jitdump_record record = record_at(dump, function->debug_record);
	struct cursor entries =
		fetch(dump, function->debug_record, MIN(record.size, MAX_DEBUG_RECORD));
	size_t first = rows->count;
	const char *file = "";

	cursor_take(&entries, RECORD_SIZE(debug));
	while (record.debug.count--) {
		uint64_t at = cursor_u64(&entries) - record.debug.address - dump->line_bias;
		uint32_t number = cursor_u32(&entries);
		UNUSED uint32_t discriminator = cursor_u32(&entries);
		const char *name = cursor_string(&entries);

		if (entries.overrun)
			break;
		if (strcmp(name, "\xff") != 0) /* which repeats the last */
			file = names_intern(&dump->names, name);
		if (at >= function->size ||
		    (rows->count > first && function->offset + at < vec_last(rows)->offset))
			continue;
		if (rows->count > first)
			vec_last(rows)->size = function->offset + at - vec_last(rows)->offset;
		vec_push(rows, (struct line_row){ function->offset + at, function->size - at, file,
						  number, true });
	}
}

void jitdump_lines_at(struct jitdump *dump, uint64_t offset, source_line_vec *lines,
		      uint64_t *until)
{
	const struct jit_function *function = jitdump_function_at(dump, offset);

	if (!function)
		return;
	if (dump->rows_of != function->offset) {
		dump->rows_of = function->offset;
		dump->rows.count = 0;
		jitdump_add_rows(dump, function, &dump->rows);
	}

	const struct line_row *rows = dump->rows.items;
	size_t begun = PARTITION_POINT(i, dump->rows.count, rows[i].offset <= offset);

	*until = MIN(*until, begun < dump->rows.count ? rows[begun].offset
						      : function->offset + function->size);
	if (begun && rows[begun - 1].number)
		vec_push(lines,
			 (struct source_line){ rows[begun - 1].file, jitdump_name(dump, function),
					       rows[begun - 1].number, "" });
}
