#include "demux/perf/bpf.h"

#include <endian.h>
#include <linux/bpf.h>

#include "perf/format.h"

/* A function is named bpf_prog_TAG, and then _NAME if it has one. */
#define NAME_PREFIX "bpf_prog_"

/* Which of the arrays that bpf_prog_info points at were saved: perf's enum perf_bpil_array_types */
#define CODE_ARRAYS (1 << 0 | 1 << 3 | 1 << 4)
#define TAGS_ARRAY (1 << 8)

struct bpf_function {
	struct bpf_function_key {
		uint64_t address, size;
		uint64_t tag; /* tells apart the programs that have one address in turn */
	} key;
	uint8_t *bytes;
};

void bpf_code_init(struct bpf_code *code)
{
	code->functions = TABLE(struct bpf_function, key);
}

void bpf_code_free(struct bpf_code *code)
{
	table_each(struct bpf_function, function, &code->functions)
		free(function->bytes);
	table_free(&code->functions);
}

/* In the file, the pointers of bpf_prog_info are offsets in the data that follows it. */
static struct cursor array_at(struct bytes data, uint64_t offset)
{
	struct cursor cursor = cursor_in(data);

	cursor_take(&cursor, offset);
	return cursor;
}

static void add_program(struct bpf_code *code, const struct bpf_prog_info *info, bool has_tags,
			struct bytes data)
{
	struct cursor instructions = array_at(data, info->jited_prog_insns);
	struct cursor addresses = array_at(data, info->jited_ksyms);
	struct cursor sizes = array_at(data, info->jited_func_lens);
	struct cursor tags = has_tags && info->nr_prog_tags ? array_at(data, info->prog_tags)
							    : cursor_over(info->tag, BPF_TAG_SIZE);

	instructions.left = MIN(instructions.left, info->jited_prog_len);
	for (size_t i = 0; i < MIN(info->nr_jited_ksyms, info->nr_jited_func_lens); i++) {
		struct bpf_function_key key = { cursor_u64(&addresses), cursor_u32(&sizes),
						be64toh(cursor_u64(&tags)) };
		const uint8_t *bytes = cursor_take(&instructions, key.size);

		if (!bytes || !key.size || addresses.overrun || tags.overrun)
			return;

		struct bpf_function *function = table_get(&code->functions, &key);

		free(function->bytes);
		function->bytes = xmemdup(bytes, key.size);
	}
}

void bpf_code_add(struct bpf_code *code, struct bytes feature)
{
	struct cursor cursor = cursor_in(feature);

	for (uint32_t count = cursor_u32(&cursor); count; count--) {
		uint32_t info_size = cursor_u32(&cursor), data_size = cursor_u32(&cursor);
		uint64_t arrays = cursor_u64(&cursor);
		const uint8_t *saved = cursor_take(&cursor, info_size);
		struct bytes data = { cursor_take(&cursor, data_size), data_size };
		struct bpf_prog_info info = { 0 };

		if (cursor.overrun)
			return;
		memcpy(&info, saved, MIN(info_size, sizeof(info)));
		if ((arrays & CODE_ARRAYS) == CODE_ARRAYS)
			add_program(code, &info, arrays & TAGS_ARRAY, data);
	}
}

struct bytes bpf_code_find(const struct bpf_code *code, uint64_t address, uint64_t size,
			   const char *name)
{
	if (!starts_with(name, NAME_PREFIX))
		return (struct bytes){ 0 };

	struct bpf_function_key key = { address, size,
					strtoull(name + strlen(NAME_PREFIX), NULL, 16) };
	const struct bpf_function *function = table_find(&code->functions, &key);

	return function ? (struct bytes){ function->bytes, size } : (struct bytes){ 0 };
}
