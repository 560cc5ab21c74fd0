#include "demux/sideband.h"

#include <sys/mman.h>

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
	uint8_t size = (uint8_t)cursor_u32(cursor);
	const uint8_t *id = cursor_take(cursor, PERF_BUILD_ID_SIZE);

	if (id && misc & PERF_RECORD_MISC_MMAP_BUILD_ID)
		map->build_id = (struct bytes){ id, MIN(size, PERF_BUILD_ID_SIZE) };
	return (uint32_t)cursor_u64(cursor);
}

static void convert_map(struct cursor *cursor, const struct perf_record *from, struct record *to)
{
	struct map_record *map = &to->map;

	map->pid = cursor_id(cursor);
	map->tid = cursor_id(cursor);
	map->start = cursor_u64(cursor);
	map->size = cursor_u64(cursor);
	map->offset = cursor_u64(cursor);
	map->cpu = NONE;

	/* perf leaves the protection out of the maps that it makes up for the kernel. */
	uint32_t protection =
		from->type == PERF_RECORD_MMAP2 ? take_mmap2_fields(cursor, from->misc, map) : 0;
	bool is_code =
		protection ? protection & PROT_EXEC : !(from->misc & PERF_RECORD_MISC_MMAP_DATA);

	map->path = cursor_string(cursor);
	if (find_kind(from->misc, &map->kind) && is_code)
		to->type = FRAME_MAP;
}

static void convert_comm(struct cursor *cursor, uint16_t misc, struct record *to)
{
	to->type = FRAME_COMM;
	to->comm.pid = cursor_id(cursor);
	to->comm.tid = cursor_id(cursor);
	to->comm.exec = !!(misc & PERF_RECORD_MISC_COMM_EXEC);
	to->comm.name = cursor_string(cursor);
}

static void convert_task(struct cursor *cursor, uint32_t type, struct record *to)
{
	int32_t pid = cursor_id(cursor), parent_pid = cursor_id(cursor);
	int32_t tid = cursor_id(cursor), parent_tid = cursor_id(cursor);

	to->type = type == PERF_RECORD_FORK ? FRAME_FORK : FRAME_EXIT;
	if (type == PERF_RECORD_FORK)
		to->fork = (struct fork_record){ to->time, pid, tid, parent_pid, parent_tid };
	else
		to->exit = (struct exit_record){ to->time, pid, tid };
}

static void convert_switch(struct cursor *cursor, const struct perf_record *from,
			   const struct perf_sample_id *sample, struct record *to)
{
	to->switch_in = (struct switch_record){ to->time, sample->pid, sample->tid, sample->cpu };
	if (from->type == PERF_RECORD_ITRACE_START) {
		to->switch_in.pid = cursor_id(cursor);
		to->switch_in.tid = cursor_id(cursor);
	} else if (from->misc & PERF_RECORD_MISC_SWITCH_OUT) {
		return;
	}
	to->type = FRAME_SWITCH;
}

static void convert_poke(struct cursor *cursor, struct record *to)
{
	to->poke.address = cursor_u64(cursor);

	uint16_t old_size = cursor_u16(cursor);

	to->poke.code.size = cursor_u16(cursor);
	cursor_take(cursor, old_size);
	to->poke.code.data = cursor_take(cursor, to->poke.code.size);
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

static void convert_build_id(struct cursor *cursor, uint16_t misc, struct record *to)
{
	cursor_id(cursor);

	const uint8_t *id = cursor_take(cursor, PERF_BUILD_ID_SIZE);
	uint8_t stated = (uint8_t)cursor_u32(cursor);

	to->build_id.path = cursor_string(cursor);
	if (cursor->overrun)
		return;
	to->build_id.build_id = (struct bytes){ id, misc & PERF_RECORD_MISC_BUILD_ID_SIZE
							    ? MIN(stated, PERF_BUILD_ID_SIZE)
							    : unpadded_size(id) };
	if (find_kind(misc, &to->build_id.kind) && to->build_id.build_id.size)
		to->type = FRAME_BUILD_ID;
}

bool sideband_convert(const struct perf_record *from, const struct perf_sample_id *sample,
		      struct record *to)
{
	struct cursor cursor = cursor_in(from->body);

	memset(to, 0, sizeof(*to));
	to->time = sample->time;
	switch (from->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		convert_map(&cursor, from, to);
		break;
	case PERF_RECORD_COMM:
		convert_comm(&cursor, from->misc, to);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		convert_task(&cursor, from->type, to);
		break;
	case PERF_RECORD_ITRACE_START:
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		convert_switch(&cursor, from, sample, to);
		break;
	case PERF_RECORD_TEXT_POKE:
		convert_poke(&cursor, to);
		break;
	case PERF_RECORD_HEADER_BUILD_ID:
		convert_build_id(&cursor, from->misc, to);
		break;
	default:
		break;
	}
	return !cursor.overrun;
}
