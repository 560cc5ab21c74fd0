#include "inject/perf_file.h"

#include <limits.h>
#include <sys/mman.h>

#include "base/file.h"

#define ATTR_SIZE PERF_ATTR_SIZE_VER5
#define MESSAGE_SIZE 64
#define SYMBOL_SIZE 256

/* A reader holds records to sort them, until the second FINISHED_ROUND after. */
#define ROUND_SIZE MIB

static void put32(byte_vec *to, uint32_t value)
{
	vec_append(to, &value, sizeof(value));
}

static void put64(byte_vec *to, uint64_t value)
{
	vec_append(to, &value, sizeof(value));
}

/* Cut to fit `limit` bytes with its NUL, and padded with more to a whole number of words. */
static void put_text(byte_vec *to, const char *text, size_t limit)
{
	size_t length = strnlen(text, limit - 1), end = to->count + (length | 7) + 1;

	vec_append(to, text, length);
	(void)vec_at(to, end - 1);
}

static void write_bytes(struct perf_file *file, const void *data, size_t size)
{
	output_write(file->out, data, size);
	file->position += size;
}

static byte_vec *begin_record(struct perf_file *file, uint32_t type, uint16_t misc)
{
	struct perf_event_header header = { .type = type, .misc = misc };

	file->record.count = 0;
	vec_append(&file->record, &header, sizeof(header));
	return &file->record;
}

/* perf refuses a record that is not a whole number of words. */
static void seal_record(struct perf_file *file)
{
	(void)vec_at(&file->record, (file->record.count - 1) | 7);
	((struct perf_event_header *)file->record.items)->size = (uint16_t)file->record.count;
}

static void write_record(struct perf_file *file)
{
	seal_record(file);
	write_bytes(file, file->record.items, file->record.count);
}

static uint64_t id_of(enum perf_event event)
{
	return event + 1;
}

static struct perf_event_attr attr_of(const struct perf_events *events, enum perf_event event,
				      bool user_only)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_HARDWARE,
		.size = ATTR_SIZE,
		.config = PERF_COUNT_HW_INSTRUCTIONS,
		.sample_period = events->periods[event],
		.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
			       PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD,
		.sample_id_all = 1,
		.exclude_kernel = user_only,
		.exclude_hv = user_only,
	};

	if (event == EVENT_BRANCHES) {
		attr.config = PERF_COUNT_HW_BRANCH_INSTRUCTIONS;
		attr.sample_type |= PERF_SAMPLE_ADDR;
		return attr;
	}
	if (events->has_chains)
		attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
	if (events->has_branch_stacks) {
		attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
		attr.branch_sample_type = PERF_SAMPLE_BRANCH_ANY;
	}
	return attr;
}

/* A file's header is followed by every event's ID, and then by the attrs that point at them. */
#define IDS_OFFSET sizeof(struct perf_header)
#define ATTRS_OFFSET (IDS_OFFSET + EVENT_COUNT * sizeof(uint64_t))

static void write_attrs(struct perf_file *file, bool user_only)
{
	for (enum perf_event event = 0; event < EVENT_COUNT; event++) {
		struct perf_event_attr attr = attr_of(&file->events, event, user_only);
		struct perf_section ids = { IDS_OFFSET + event * sizeof(uint64_t),
					    sizeof(uint64_t) };

		if (!attr.sample_period)
			continue;
		if (file->piped) {
			byte_vec *record = begin_record(file, PERF_RECORD_HEADER_ATTR, 0);

			vec_append(record, &attr, ATTR_SIZE);
			put64(record, id_of(event));
			write_record(file);
		} else {
			write_bytes(file, &attr, ATTR_SIZE);
			write_bytes(file, &ids, sizeof(ids));
		}
	}
}

static void add_text_feature(struct perf_file *file, unsigned number, const char *text)
{
	byte_vec *feature = &file->features[number];

	if (!*text)
		return;
	put32(feature, (uint32_t)(strnlen(text, NAME_MAX) | 7) + 1);
	put_text(feature, text, NAME_MAX + 1);
}

void perf_file_count_cpus(struct perf_file *file, uint32_t cpus)
{
	byte_vec *feature = &file->features[PERF_FEATURE_NRCPUS];

	if (cpus <= file->cpus)
		return;
	file->cpus = cpus;
	feature->count = 0;
	put32(feature, cpus); /* available */
	put32(feature, cpus); /* online */
}

static bool has_feature(const struct perf_file *file, size_t number)
{
	return file->features[number].count ||
	       (number == PERF_FEATURE_BRANCH_STACK && file->events.has_branch_stacks);
}

static void write_feature_records(struct perf_file *file)
{
	for (size_t number = 0; number < ARRAY_SIZE(file->features); number++) {
		if (!has_feature(file, number))
			continue;

		byte_vec *record = begin_record(file, PERF_RECORD_HEADER_FEATURE, 0);

		put64(record, number);
		vec_append(record, file->features[number].items, file->features[number].count);
		write_record(file);
	}
}

void perf_file_begin(struct perf_file *file, const struct recording_record *recording)
{
	if (file->begun)
		return;
	file->begun = true;
	add_text_feature(file, PERF_FEATURE_HOSTNAME, recording->hostname);
	add_text_feature(file, PERF_FEATURE_OSRELEASE, recording->release);
	add_text_feature(file, PERF_FEATURE_ARCH, recording->arch);
	if (file->piped) {
		write_bytes(
			file,
			&(struct perf_header){ .magic = PERF_MAGIC, .size = PERF_PIPE_HEADER_SIZE },
			PERF_PIPE_HEADER_SIZE);
	} else {
		uint64_t ids[EVENT_COUNT] = { id_of(EVENT_BRANCHES), id_of(EVENT_INSTRUCTIONS) };

		write_bytes(file, &(struct perf_header){ 0 }, sizeof(struct perf_header));
		write_bytes(file, ids, sizeof(ids));
	}
	write_attrs(file, recording->user_only);
	if (file->piped)
		write_feature_records(file);
	file->data_offset = file->position;
}

static void finish_round(struct perf_file *file)
{
	begin_record(file, PERF_RECORD_FINISHED_ROUND, 0);
	write_record(file);
	file->last_round = file->position;
}

void perf_file_settle(struct perf_file *file)
{
	finish_round(file);
	finish_round(file);
}

static void put_thread(byte_vec *record, const struct perf_sample_id *id)
{
	put32(record, (uint32_t)id->pid);
	put32(record, (uint32_t)id->tid);
}

void perf_write_sample(struct perf_file *file, const struct perf_sample_id *id,
		       const struct perf_sample *sample)
{
	byte_vec *record = begin_record(file, PERF_RECORD_SAMPLE, sample->mode);
	bool is_branch = sample->event == EVENT_BRANCHES;

	put64(record, id_of(sample->event));
	put64(record, sample->ip);
	put_thread(record, id);
	put64(record, id->time);
	if (is_branch)
		put64(record, sample->target);
	put64(record, (uint32_t)id->cpu);
	put64(record, sample->period);
	if (!is_branch && file->events.has_chains) {
		put64(record, sample->chain_size);
		vec_append(record, sample->chain, sample->chain_size * sizeof(*sample->chain));
	}
	if (!is_branch && file->events.has_branch_stacks) {
		put64(record, sample->branch_count);
		vec_append(record, sample->branches,
			   sample->branch_count * sizeof(*sample->branches));
	}
	write_record(file);
	if (file->position - file->last_round >= ROUND_SIZE)
		finish_round(file);
}

static void write_with_id(struct perf_file *file, const struct perf_sample_id *id)
{
	bool has_branches = file->events.periods[EVENT_BRANCHES];

	put_thread(&file->record, id);
	put64(&file->record, id->time);
	put64(&file->record, (uint32_t)id->cpu);
	put64(&file->record, id_of(has_branches ? EVENT_BRANCHES : EVENT_INSTRUCTIONS));
	write_record(file);
}

void perf_write_comm(struct perf_file *file, const struct perf_sample_id *id, const char *comm,
		     bool exec)
{
	byte_vec *record =
		begin_record(file, PERF_RECORD_COMM, exec ? PERF_RECORD_MISC_COMM_EXEC : 0);

	put_thread(record, id);
	put_text(record, comm, PERF_COMM_SIZE);
	write_with_id(file, id);
}

void perf_write_map(struct perf_file *file, const struct perf_sample_id *id,
		    const struct map_record *map)
{
	static const uint8_t no_inode[24];
	uint16_t mode = map->kind == MAP_KERNEL	 ? PERF_RECORD_MISC_KERNEL
			: map->kind == MAP_GUEST ? PERF_RECORD_MISC_GUEST_KERNEL
						 : PERF_RECORD_MISC_USER;
	byte_vec *record = begin_record(file, PERF_RECORD_MMAP2, mode);

	put_thread(record, id);
	put64(record, map->start);
	put64(record, map->size);
	put64(record, map->offset);
	vec_append(record, no_inode, sizeof(no_inode));
	put32(record, PROT_READ | PROT_EXEC);
	put32(record, MAP_PRIVATE);
	put_text(record, map->path, PATH_MAX);
	write_with_id(file, id);
}

void perf_write_kernel_symbol(struct perf_file *file, const struct perf_sample_id *id,
			      const struct map_record *map, bool replaces)
{
	uint32_t type = starts_with(map->path, "bpf_") ? PERF_RECORD_KSYMBOL_TYPE_BPF
						       : PERF_RECORD_KSYMBOL_TYPE_OOL;

	for (int removal = replaces; removal >= 0; removal--) {
		byte_vec *record = begin_record(file, PERF_RECORD_KSYMBOL, 0);

		put64(record, map->start);
		put32(record, (uint32_t)map->size);
		put32(record, type | (removal ? PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER << 16 : 0));
		put_text(record, map->path, SYMBOL_SIZE);
		write_with_id(file, id);
	}
}

void perf_write_error(struct perf_file *file, const struct perf_sample_id *id, uint64_t ip,
		      uint32_t code, const char *message)
{
	const uint32_t of_trace = 1, with_time = 1;
	byte_vec *record = begin_record(file, PERF_RECORD_AUXTRACE_ERROR, 0);

	put32(record, of_trace);
	put32(record, code);
	put32(record, (uint32_t)id->cpu);
	put_thread(record, id);
	put32(record, with_time);
	put64(record, ip);
	put64(record, id->time);
	put_text(record, message, MESSAGE_SIZE);
	write_record(file);
}

void perf_write_build_id(struct perf_file *file, uint16_t mode, const char *path,
			 struct bytes build_id)
{
	byte_vec *record = begin_record(file, PERF_RECORD_HEADER_BUILD_ID,
					mode | PERF_RECORD_MISC_BUILD_ID_SIZE);
	uint8_t id[PERF_BUILD_ID_SIZE] = { 0 };
	size_t size = MIN(build_id.size, sizeof(id));

	memcpy(id, build_id.data, size);
	put32(record, (uint32_t)NONE); /* the host */
	vec_append(record, id, sizeof(id));
	put32(record, (uint32_t)size);
	put_text(record, path, PATH_MAX);
	seal_record(file);
	if (file->piped)
		write_record(file);
	else
		vec_append(&file->features[PERF_FEATURE_BUILD_ID], record->items, record->count);
}

/* A table of sections follows the data, and they follow it. Returns a bit for each feature. */
static uint64_t write_feature_sections(struct perf_file *file)
{
	struct perf_section section = { .offset = file->position };
	uint64_t present = 0;

	for (size_t number = 0; number < ARRAY_SIZE(file->features); number++)
		present |= (uint64_t)has_feature(file, number) << number;
	section.offset += (size_t)__builtin_popcountll(present) * sizeof(section);
	for (size_t number = 0; number < ARRAY_SIZE(file->features); number++) {
		section.size = file->features[number].count;
		if (has_feature(file, number))
			write_bytes(file, &section, sizeof(section));
		section.offset += section.size;
	}
	for (size_t number = 0; number < ARRAY_SIZE(file->features); number++)
		write_bytes(file, file->features[number].items, file->features[number].count);
	return present;
}

static struct error *complete_header(struct perf_file *file)
{
	struct perf_header header = {
		.magic = PERF_MAGIC,
		.size = sizeof(header),
		.attr_size = ATTR_SIZE + sizeof(struct perf_section),
		.attrs = { ATTRS_OFFSET, file->data_offset - ATTRS_OFFSET },
		.data = { file->data_offset, file->position - file->data_offset },
	};

	header.features[0] = write_feature_sections(file);
	output_drain(file->out);
	if (!file->out->error && !file_write_at(file->out->fd, &header, sizeof(header), 0))
		return error_system("cannot write %s", file->out->name);
	return NULL;
}

struct error *perf_file_finish(struct perf_file *file)
{
	struct error *error = file->begun && !file->piped ? complete_header(file) : NULL;

	vec_free(&file->record);
	for (size_t number = 0; number < ARRAY_SIZE(file->features); number++)
		vec_free(&file->features[number]);
	return error;
}
