#include "demux/perf/sideband.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

struct sideband_input {
	struct cursor cursor;
	uint32_t type;
	uint16_t misc;
	const struct perf_sample_id *sample;
	const struct bpf_code *bpf;
};

struct file_build_id {
	const char *file;
	struct stored_build_id id;
};

void sideband_init(struct sideband *sideband)
{
	*sideband = (struct sideband){ .build_ids = STRING_TABLE(struct file_build_id) };
	bpf_code_init(&sideband->bpf);
}

void sideband_free(struct sideband *sideband)
{
	bpf_code_free(&sideband->bpf);
	table_free(&sideband->build_ids);
	free(sideband->announced_path);
}

static int32_t cursor_id(struct cursor *cursor)
{
	return (int32_t)cursor_u32(cursor);
}

/* Returns false for a guest's processes, whose code is never looked for. */
static bool find_kind(uint16_t misc, uint8_t *kind)
{
	unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;

	*kind = mode == PERF_RECORD_MISC_KERNEL		? MAP_KERNEL
		: mode == PERF_RECORD_MISC_GUEST_KERNEL ? MAP_GUEST
							: MAP_USER;
	return mode != PERF_RECORD_MISC_GUEST_USER;
}

/* Returns the protection. */
static uint32_t take_mmap2_fields(struct cursor *cursor, uint16_t misc, struct map_record *map)
{
	if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		uint8_t size = (uint8_t)cursor_u32(cursor);

		map->build_id.data = cursor_take(cursor, PERF_BUILD_ID_SIZE);
		map->build_id.size = MIN(size, PERF_BUILD_ID_SIZE);
	} else {
		uint32_t major = cursor_u32(cursor), minor = cursor_u32(cursor);

		map->device = makedev(major, minor);
		map->inode = cursor_u64(cursor);
		map->generation = cursor_u64(cursor);
	}
	return (uint32_t)cursor_u64(cursor);
}

static void convert_map(struct sideband_input *from, struct record *to)
{
	struct map_record *map = &to->map;

	map->pid = cursor_id(&from->cursor);
	map->tid = cursor_id(&from->cursor);
	map->start = cursor_u64(&from->cursor);
	map->size = cursor_u64(&from->cursor);
	map->offset = cursor_u64(&from->cursor);
	map->cpu = NONE;

	/* perf leaves the protection out of the maps that it makes up for the kernel. */
	uint32_t protection = from->type == PERF_RECORD_MMAP2
				      ? take_mmap2_fields(&from->cursor, from->misc, map)
				      : 0;
	bool is_code =
		protection ? protection & PROT_EXEC : !(from->misc & PERF_RECORD_MISC_MMAP_DATA);

	map->path = cursor_string(&from->cursor);
	if (find_kind(from->misc, &map->kind) && is_code)
		to->type = FRAME_MAP;
}

static void convert_comm(struct sideband_input *from, struct record *to)
{
	to->type = FRAME_COMM;
	to->comm.pid = cursor_id(&from->cursor);
	to->comm.tid = cursor_id(&from->cursor);
	to->comm.exec = !!(from->misc & PERF_RECORD_MISC_COMM_EXEC);
	to->comm.name = cursor_string(&from->cursor);
}

static void convert_task(struct sideband_input *from, struct record *to)
{
	int32_t pid = cursor_id(&from->cursor), parent_pid = cursor_id(&from->cursor);
	int32_t tid = cursor_id(&from->cursor), parent_tid = cursor_id(&from->cursor);

	to->type = from->type == PERF_RECORD_FORK ? FRAME_FORK : FRAME_EXIT;
	if (from->type == PERF_RECORD_FORK)
		to->fork = (struct fork_record){ to->time, pid, tid, parent_pid, parent_tid };
	else
		to->exit = (struct exit_record){ to->time, pid, tid };
}

static void convert_switch(struct sideband_input *from, struct record *to)
{
	const struct perf_sample_id *sample = from->sample;
	uint8_t kind = from->misc & PERF_RECORD_MISC_SWITCH_OUT ? SWITCH_OUT : SWITCH_IN;

	to->type = FRAME_SWITCH;
	to->switch_in =
		(struct switch_record){ to->time, sample->pid, sample->tid, sample->cpu, kind };
	if (from->type == PERF_RECORD_ITRACE_START) {
		to->switch_in.pid = cursor_id(&from->cursor);
		to->switch_in.tid = cursor_id(&from->cursor);
		to->switch_in.kind = SWITCH_TRACE_START;
	}
}

/* Code that the kernel made, such as a BPF program. It stands until other code takes its place. */
static void convert_kernel_symbol(struct sideband_input *from, struct record *to)
{
	struct map_record *map = &to->map;

	map->pid = map->cpu = NONE;
	map->kind = MAP_KERNEL;
	map->start = cursor_u64(&from->cursor);
	map->size = cursor_u32(&from->cursor);
	cursor_u16(&from->cursor); /* its type */

	bool removed = cursor_u16(&from->cursor) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;

	map->path = cursor_string(&from->cursor);
	map->code = bpf_code_find(from->bpf, map->start, map->size, map->path);
	if (map->code.size > FRAME_MAX_SIZE / 2)
		map->code.size = 0;
	if (map->size && !removed)
		to->type = FRAME_MAP;
}

static void convert_poke(struct sideband_input *from, struct record *to)
{
	to->poke.address = cursor_u64(&from->cursor);

	uint16_t old_size = cursor_u16(&from->cursor);

	to->poke.code.size = cursor_u16(&from->cursor);
	cursor_take(&from->cursor, old_size);
	to->poke.code.data = cursor_take(&from->cursor, to->poke.code.size);
	if (to->poke.code.size)
		to->type = FRAME_POKE;
}

/* simpleperf and older perf pad with zeros. Linkers make IDs of 8, 16 and 20 bytes. */
static size_t unpadded_size(const uint8_t *id)
{
	if (load32(id + 16))
		return PERF_BUILD_ID_SIZE;
	return load64(id + 8) ? 16 : load64(id) ? 8 : 0;
}

static void convert_build_id(struct sideband_input *from, struct record *to)
{
	cursor_id(&from->cursor);

	const uint8_t *id = cursor_take(&from->cursor, PERF_BUILD_ID_SIZE);
	uint8_t stated = (uint8_t)cursor_u32(&from->cursor);

	to->build_id.path = cursor_string(&from->cursor);
	if (from->cursor.overrun)
		return;
	to->build_id.build_id = (struct bytes){ id, from->misc & PERF_RECORD_MISC_BUILD_ID_SIZE
							    ? MIN(stated, PERF_BUILD_ID_SIZE)
							    : unpadded_size(id) };
	if (find_kind(from->misc, &to->build_id.kind) && to->build_id.build_id.size)
		to->type = FRAME_BUILD_ID;
}

static void (*const converters[])(struct sideband_input *from, struct record *to) = {
	[PERF_RECORD_MMAP] = convert_map,
	[PERF_RECORD_MMAP2] = convert_map,
	[PERF_RECORD_COMM] = convert_comm,
	[PERF_RECORD_FORK] = convert_task,
	[PERF_RECORD_EXIT] = convert_task,
	[PERF_RECORD_ITRACE_START] = convert_switch,
	[PERF_RECORD_SWITCH] = convert_switch,
	[PERF_RECORD_SWITCH_CPU_WIDE] = convert_switch,
	[PERF_RECORD_KSYMBOL] = convert_kernel_symbol,
	[BUILD_ID_ENTRY] = convert_build_id,
	[PERF_RECORD_TEXT_POKE] = convert_poke,
	[PERF_RECORD_HEADER_BUILD_ID] = convert_build_id,
};

bool sideband_converts(uint32_t type)
{
	return type < ARRAY_SIZE(converters) && converters[type];
}

/*
 * `perf inject --buildid-all` puts a BUILD_ID record right before the first map of each file. A
 * path can have several in turn, so the ID goes into that map and later ones of the same file.
 */
static void add_build_id(struct sideband *sideband, struct map_record *map)
{
	if (map->build_id.size || !(sideband->announced_path || sideband->build_ids.count))
		return;

	autofree char *file = xasprintf("%" PRIx64 ":%" PRIx64 ":%" PRIx64 ":%s", map->device,
					map->inode, map->generation, map->path);
	struct file_build_id *known = table_find(&sideband->build_ids, file);

	if (sideband->announced_path && strcmp(sideband->announced_path, map->path) == 0) {
		known = table_get(&sideband->build_ids, file);
		known->id = sideband->announced;
	}
	if (known)
		map->build_id = (struct bytes){ known->id.bytes, known->id.size };
}

bool sideband_convert(struct sideband *sideband, const struct perf_record *from,
		      const struct perf_sample_id *sample, struct record *to)
{
	struct sideband_input input = { cursor_in(from->body), from->type, from->misc, sample,
					&sideband->bpf };

	memset(to, 0, sizeof(*to));
	to->time = sample->time;
	converters[from->type](&input, to);
	if (input.cursor.overrun)
		return false;
	if (to->type == FRAME_MAP)
		add_build_id(sideband, &to->map);
	free(sideband->announced_path);
	sideband->announced_path = NULL;
	if (to->type == FRAME_BUILD_ID && from->type != BUILD_ID_ENTRY) {
		sideband->announced_path = xstrdup(to->build_id.path);
		sideband->announced.size = (uint8_t)to->build_id.build_id.size;
		memcpy(sideband->announced.bytes, to->build_id.build_id.data,
		       sideband->announced.size);
	}
	return true;
}
