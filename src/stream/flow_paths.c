#include "stream/flow_paths.h"

#include "base/cursor.h"

#define FIRST_STEP 2 /* block 1, untaken */

/* In bytes. It leaves room below FRAME_MAX_SIZE for the code that passes it. */
#define FULL_FRAME (4 * MIB)

/*
 * An entry of the queue has a count of steps in its low bits, and above them where they are, in
 * groups. With no steps, it has a kind and a value instead. An entry of 0 gives nothing.
 */
#define COUNT_BITS 7
#define STEP_GROUP 4
#define VALUE_LIMIT (1u << 23)
#define ENTRY(kind, value) ((uint32_t)(kind) << 30 | (uint32_t)(value) << COUNT_BITS)

enum entry_kind {
	ENTRY_CODE, /* value: 1 for CODE_END, and from there on the codes of cycles */
	ENTRY_MARK, /* value: its index */
	ENTRY_LINK, /* value: the index of the source's next entry */
	ENTRY_LAST
};

#define ENTRY_END ENTRY(ENTRY_CODE, 1)

/* Indexes of entries. Entry 0 ends every source that has none. */
struct queued_source {
	uint32_t next, last;
};

/* cs-decode stays below these, since a batch has at most 24 steps for each byte of 1 MiB. */
#define MAX_QUEUED_STEPS (48 * MIB)
#define MAX_QUEUED_MARKS (4 * MIB)

/* Paths are copied this many steps at a time. */
#define COPY_STEPS 16

/* How far ahead their steps are prefetched. The entries have that much room past the last. */
#define ENTRIES_AHEAD 8

static size_t payload_size(const struct paths_header *header)
{
	return header->mark_count * sizeof(struct mark) + header->step_count * sizeof(uint32_t) +
	       header->code_count * sizeof(uint16_t);
}

/* The counts of as many of the first codes as fill a frame. */
static struct paths_header first_frame(const struct paths *paths)
{
	struct paths_header part = { .source = paths->header.source, .table = paths->header.table };

	if (payload_size(&paths->header) <= FULL_FRAME)
		return paths->header;
	while (payload_size(&part) <= FULL_FRAME) {
		uint16_t code = paths->codes[part.code_count++];

		part.mark_count += code == CODE_MARK;
		part.step_count += code > CODE_STEPS ? code_step_count(code) : 0;
		part.code_count += code >= CODE_DEFINE;
	}
	return part;
}

struct paths paths_after(struct paths paths, struct paths_header front)
{
	paths.marks = front.mark_count ? paths.marks + front.mark_count : paths.marks;
	paths.steps = front.step_count ? paths.steps + front.step_count : paths.steps;
	paths.codes = front.code_count ? paths.codes + front.code_count : paths.codes;
	paths.header.mark_count -= front.mark_count;
	paths.header.step_count -= front.step_count;
	paths.header.code_count -= front.code_count;
	return paths;
}

void paths_write(struct output *out, struct paths paths)
{
	while (paths.header.code_count) {
		struct paths_header part = first_frame(&paths);
		struct bytes parts[] = {
			{ (const void *)&part, sizeof(part) },
			{ (const void *)paths.marks, part.mark_count * sizeof(*paths.marks) },
			{ (const void *)paths.steps, part.step_count * sizeof(*paths.steps) },
			{ (const void *)paths.codes, part.code_count * sizeof(*paths.codes) },
		};

		frame_write(out, FRAME_PATHS, parts, ARRAY_SIZE(parts));
		paths = paths_after(paths, part);
	}
}

/* It has no early exit, so that the compiler uses vectors. */
bool steps_are_defined(const struct catalog *catalog, const uint32_t *steps, size_t count)
{
	uint32_t known = 2 * (uint32_t)catalog->blocks.count - FIRST_STEP, stray = 0;

	for (size_t i = 0; i < count; i++)
		stray |= steps[i] - FIRST_STEP >= known;
	return !stray;
}

bool mark_is_sound(const struct catalog *catalog, const struct mark *mark)
{
	if (mark->source >= MAX_SOURCES ||
	    (mark_has_location(mark) && mark->value >= catalog->blocks.count))
		return false;
	switch (mark->kind) {
	case MARK_CONTEXT:
		return (uint32_t)mark->value < catalog->tasks.count;
	case MARK_EXCEPTION:
		return mark->detail <= EXCEPTION_FAULT;
	case MARK_GAP:
		return mark->detail < GAP_COUNT;
	case MARK_TRANSACTION:
		return mark->detail <= TRANSACTION_FAIL;
	case MARK_FRAME:
		return MAX((uint32_t)mark->value, mark->value >> 32) < catalog->blocks.count;
	default:
		return true;
	}
}

struct error *paths_parse(const struct frame *frame, const struct catalog *catalog,
			  struct paths *paths)
{
	struct cursor cursor = cursor_over(frame->payload.data, frame->payload.size);
	const struct paths_header *header = cursor_take(&cursor, sizeof(*header));

	if (!header || header->table >= PATH_TABLES ||
	    (header->source >= MAX_SOURCES && header->source != NO_SOURCE))
		return error_new("bad header in a paths frame");
	paths->header = *header;
	paths->marks = cursor_take(&cursor, (uint64_t)header->mark_count * sizeof(*paths->marks));
	paths->steps = cursor_take(&cursor, (uint64_t)header->step_count * sizeof(*paths->steps));
	paths->codes = cursor_take(&cursor, (uint64_t)header->code_count * sizeof(*paths->codes));
	if (cursor.overrun || !steps_are_defined(catalog, paths->steps, header->step_count))
		return error_new("bad steps in a paths frame");
	for (size_t i = 0; i < header->mark_count; i++)
		if (!mark_is_sound(catalog, &paths->marks[i]))
			return error_new("bad mark in a paths frame");
	return NULL;
}

void path_queue_free(struct path_queue *queue)
{
	for (size_t i = 0; i < PATH_TABLES; i++)
		free(queue->tables[i]);
	vec_free(&queue->steps);
	vec_free(&queue->entries);
	vec_free(&queue->marks);
	vec_free(&queue->sources);
	vec_free(&queue->busy);
	*queue = (struct path_queue){ 0 };
}

static uint32_t entry_count(uint32_t entry)
{
	return entry & PATH_MAX_STEPS;
}

static uint32_t entry_value(uint32_t entry)
{
	return entry >> COUNT_BITS & (VALUE_LIMIT - 1);
}

static const uint32_t *entry_steps(const uint32_t *steps, uint32_t entry)
{
	return steps + (size_t)(entry >> COUNT_BITS) * STEP_GROUP;
}

static uint32_t store_steps(struct path_queue *queue, const uint32_t *steps, uint32_t count)
{
	size_t group = queue->steps.count / STEP_GROUP;

	memcpy(vec_reserve(&queue->steps, count + COPY_STEPS), steps, count * sizeof(*steps));
	queue->steps.count += (count + STEP_GROUP - 1) / STEP_GROUP * STEP_GROUP;
	return count ? (uint32_t)group << COUNT_BITS | count : 0;
}

/* Appends an entry for each code. Returns false for one that lacks what it stands for. */
static bool add_codes(struct path_queue *queue, struct paths *paths, bool with_cycles)
{
	uint32_t **table_of = &queue->tables[paths->header.table];
	uint32_t *table = *table_of ?: (*table_of = xcalloc(CODE_END + 1, sizeof(*table)));
	uint32_t *out = vec_reserve(&queue->entries, paths->header.code_count + 1 + ENTRIES_AHEAD);
	const uint16_t *at = paths->codes, *end = at ? at + paths->header.code_count : NULL;
	unsigned last_kept = with_cycles ? UINT16_MAX : CODE_END;

	while (at < end) {
		uint16_t code = *at++;

		if (likely(code < CODE_MARK)) {
			/* Ends and cycle counts come at random, so they take no branch. */
			uint32_t is_event = code / CODE_END;

			*out = table[MIN(code, CODE_END)] |
			       (ENTRY(0, code - CODE_END + 1) & -is_event);
			out += code <= last_kept;
			continue;
		}

		const void *taken = paths_take(paths, code);

		if (!taken || (code >= CODE_DEFINE && (at == end || *at >= CODE_END)))
			return false;
		if (code >= CODE_DEFINE) {
			table[*at] = store_steps(queue, taken, code_step_count(code));
		} else if (code != CODE_MARK) {
			*out++ = store_steps(queue, taken, code_step_count(code));
		} else if (mark_is_event(taken) &&
			   (with_cycles || ((const struct mark *)taken)->kind != MARK_CYCLES)) {
			*out++ = ENTRY(ENTRY_MARK, queue->marks.count);
			vec_append(&queue->marks, taken, 1);
		}
	}
	*out++ = ENTRY(ENTRY_LAST, 0);
	queue->entries.count = (size_t)(out - queue->entries.items);
	return true;
}

struct error *path_queue_add(struct path_queue *queue, struct paths paths, bool with_cycles)
{
	if (!queue->entries.count)
		vec_push(&queue->entries, ENTRY(ENTRY_LAST, 0));
	(void)vec_reserve(&queue->steps, STEP_GROUP + COPY_STEPS);

	uint32_t first = (uint32_t)queue->entries.count;

	if ((size_t)first + paths.header.code_count >= VALUE_LIMIT ||
	    queue->steps.count > MAX_QUEUED_STEPS || queue->marks.count > MAX_QUEUED_MARKS)
		return error_new("too much flow comes before its schedule");
	if (!add_codes(queue, &paths, with_cycles))
		return error_new("bad code in a paths frame");
	if (paths.header.source == NO_SOURCE) {
		queue->entries.count = first;
		return NULL;
	}

	struct queued_source *source = vec_at(&queue->sources, paths.header.source);

	if (source->last) {
		queue->entries.items[source->last] = ENTRY(ENTRY_LINK, first);
	} else {
		source->next = first;
		vec_push(&queue->busy, paths.header.source);
	}
	source->last = (uint32_t)queue->entries.count - 1;
	return NULL;
}

/* Keeps only the steps of the paths that the tables hold. */
static void compact(struct path_queue *queue)
{
	autofree uint32_t *old = queue->steps.items;

	memset(&queue->steps, 0, sizeof(queue->steps));
	for (size_t i = 0; i < PATH_TABLES; i++)
		for (uint32_t *slot = queue->tables[i]; slot && slot < queue->tables[i] + CODE_END;
		     slot++)
			if (*slot)
				*slot = store_steps(queue, entry_steps(old, *slot),
						    entry_count(*slot));
	queue->live_steps = queue->steps.count;
}

void path_queue_clear(struct path_queue *queue)
{
	vec_each(source, &queue->busy)
		queue->sources.items[*source] = (struct queued_source){ 0 };
	queue->busy.count = queue->entries.count = queue->marks.count = 0;
	if (queue->steps.count > queue->live_steps + queue->live_steps / 2 + MIB)
		compact(queue);
}

size_t path_queue_read_steps(struct path_queue *queue, uint16_t source, uint32_t *pieces,
			     uint32_t *steps)
{
	const uint32_t *entries = queue->entries.items, *stored = queue->steps.items;
	const uint32_t *at = entries + queue->sources.items[source].next;
	uint32_t *out = steps, left = *pieces;

	while (left && out < steps + PATH_READ_STEPS) {
		uint32_t entry = *at, count = entry_count(entry);

		if (unlikely(!count && entry > ENTRY_END)) {
			if (entry >> 30 != ENTRY_LINK)
				break;
			at = entries + entry_value(entry);
			continue;
		}

		/* An end copies steps that are not counted, and so takes no branch. */
		const uint32_t *from = entry_steps(stored, entry);

		__builtin_prefetch(entry_steps(stored, at[ENTRIES_AHEAD]));
		memcpy(out, from, COPY_STEPS * sizeof(*out));
		if (unlikely(count > COPY_STEPS))
			memcpy(out, from, count * sizeof(*out));
		out += count;
		left -= entry == ENTRY_END;
		at++;
	}
	queue->sources.items[source].next = (uint32_t)(at - entries);
	*pieces = left;
	return (size_t)(out - steps);
}

bool path_queue_read_mark(struct path_queue *queue, uint16_t source, struct mark *mark)
{
	uint32_t *next = &queue->sources.items[source].next, entry = queue->entries.items[*next];

	if (entry >> 30 == ENTRY_LAST)
		return false;
	if (entry >> 30 == ENTRY_MARK)
		*mark = queue->marks.items[entry_value(entry)];
	else
		*mark = (struct mark){ .kind = MARK_CYCLES, .value = entry_value(entry) - 2 };
	mark->source = source;
	++*next;
	return true;
}
