#include "image/kernel/patch_sites.h"

#include "base/cursor.h"

#define INSTRUCTION 4
#define A64_NOP 0xd503201f

typedef VEC(uint64_t) site_vec;

static bool is_jump(uint32_t instruction)
{
	return (instruction & 0xfc000000) == 0x14000000;
}

/* Whether the trace has an atom for it. */
static bool is_waypoint(uint32_t instruction)
{
	return (instruction & 0x7c000000) == 0x14000000 || /* B, BL */
	       (instruction & 0x7c000000) == 0x34000000 || /* CBZ, CBNZ, TBZ, TBNZ */
	       (instruction & 0xfe000000) == 0x54000000 || /* B.cond */
	       (instruction & 0xfe000000) == 0xd6000000 || /* BR, BLR, RET, ERET */
	       (instruction & 0xfffff0ff) == 0xd50330df;   /* ISB */
}

static bool may_be_waypoint(const struct image *image, uint64_t offset)
{
	uint32_t instruction;

	return image_read(image, offset, &instruction, INSTRUCTION) < INSTRUCTION ||
	       is_waypoint(instruction);
}

static uint64_t take_place(struct cursor *cursor, const struct site_table *table)
{
	uint64_t field = table->offset + (table->entries.size - cursor->left);

	return field + (uint64_t)(int32_t)cursor_u32(cursor);
}

/* struct alt_instr. One with no replacement is patched by a function, mostly into NOPs. */
static void add_alternatives(site_vec *sites, const struct image *image, struct site_table table)
{
	struct cursor cursor = cursor_over(table.entries.data, table.entries.size);

	while (cursor.left) {
		uint64_t original = take_place(&cursor, &table);
		uint64_t replacement = take_place(&cursor, &table);
		UNUSED uint16_t feature = cursor_u16(&cursor);
		unsigned size = cursor_u8(&cursor), replaced = cursor_u8(&cursor);

		for (unsigned at = 0; at < size; at += INSTRUCTION)
			if (may_be_waypoint(image, original + at) ||
			    (at < replaced && may_be_waypoint(image, replacement + at)))
				vec_push(sites, original + at);
	}
}

/* struct jump_entry. Before Linux 4.20 it held addresses, which lead to no jump or NOP here. */
static void add_jump_labels(site_vec *sites, const struct image *image, struct site_table table)
{
	struct cursor cursor = cursor_over(table.entries.data, table.entries.size);

	while (cursor.left) {
		uint64_t site = take_place(&cursor, &table);
		uint32_t instruction = 0;

		cursor_take(&cursor, 12); /* its target and key */
		image_read(image, site, &instruction, INSTRUCTION);
		if (instruction == A64_NOP || is_jump(instruction))
			vec_push(sites, site);
	}
}

static int compare_sites(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static range_vec without_sites(const range_vec *known, const site_vec *sites)
{
	range_vec rest = { 0 };
	size_t next = 0;

	vec_each(range, known) {
		uint64_t from = range->start, shift = range->value - range->start;

		for (; next < sites->count && sites->items[next] < range->end; next++) {
			ranges_add(&rest, from, sites->items[next], from + shift);
			from = MAX(from, add_saturating(sites->items[next], INSTRUCTION));
		}
		ranges_add(&rest, from, range->end, from + shift);
	}
	return rest;
}

void patch_sites_forget(struct image *image, struct site_table alternatives,
			struct site_table jump_labels)
{
	site_vec sites = { 0 };

	image_index_code(image);
	add_alternatives(&sites, image, alternatives);
	add_jump_labels(&sites, image, jump_labels);
	vec_sort(&sites, compare_sites);

	range_vec rest = without_sites(&image->known, &sites);

	vec_free(&image->known);
	image->known = rest;
	vec_free(&sites);
}
