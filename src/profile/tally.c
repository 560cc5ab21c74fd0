#include "profile/tally.h"

#include "flow/parts.h"

void tally_free(struct tally *tally)
{
	vec_free(&tally->binaries);
	vec_free(&tally->functions);
}

struct profile_binary *tally_binary(struct tally *tally, uint32_t image)
{
	struct profile_binary **binary = vec_at(&tally->binaries, image);

	if (!*binary)
		*binary = profile_binary(tally->profile, &tally->catalog->images.items[image]);
	return *binary;
}

/* Where a symbol was last found, which saves looking up its names for each block. */
struct known_function {
	const struct profile_binary *binary;
	size_t index;
};

static struct profile_function *function_of(struct tally *tally, uint32_t image, uint32_t symbol)
{
	struct profile_binary *binary = tally_binary(tally, image);
	struct known_function *known = vec_at(&tally->functions, symbol);

	if (known->binary != binary) {
		const struct profile_function *function = profile_function(
			tally->profile, binary, &tally->catalog->symbols.items[symbol]);

		known->binary = binary;
		known->index =
			(size_t)(function - (struct profile_function *)binary->functions.entries);
	}
	return (struct profile_function *)binary->functions.entries + known->index;
}

static bool is_symbolized(const struct tally *tally)
{
	return tally->catalog->stages & STAGE_SYMBOLIZE;
}

static bool starts_symbol(const struct tally *tally, uint32_t symbol, uint64_t offset)
{
	return symbol && tally->catalog->symbols.items[symbol].offset == offset;
}

static void add_range(struct table *table, const struct block *first, const struct block *last,
		      uint64_t count)
{
	struct counts_range *range =
		table_get(table, (uint64_t[]){ first->offset, block_last_offset(last) });

	range->count += count;
}

void tally_range(struct tally *tally, const struct block *first, const struct block *last,
		 uint64_t count)
{
	add_range(&tally_binary(tally, last->image)->ranges, first, last, count);
}

static void add_branch(struct profile_binary *binary, uint64_t from, uint64_t to, uint64_t count)
{
	struct counts_branch *branch = table_get(&binary->branches, (uint64_t[]){ from, to });

	branch->count += count;
}

void tally_branch(struct tally *tally, const struct block *from, const struct block *to,
		  uint64_t count)
{
	struct profile_binary *source = tally_binary(tally, from->image);
	struct profile_binary *target = tally_binary(tally, to->image);
	uint32_t symbol = to->first.symbol;

	if (source == target) {
		add_branch(source, block_last_offset(from), to->offset, count);
	} else {
		add_branch(source, block_last_offset(from), COUNTS_OUTSIDE, count);
		add_branch(target, COUNTS_OUTSIDE, to->offset, count);
	}
	if (from->kind == BLOCK_CALL || from->kind == BLOCK_INDIRECT_CALL) {
		if (!symbol && is_symbolized(tally))
			function_of(tally, to->image, 0)->entries += count;
	} else if (from->last.symbol == symbol && starts_symbol(tally, symbol, to->offset)) {
		function_of(tally, to->image, symbol)->loops += count;
	}
}

void tally_block(struct tally *tally, const struct block *block, uint64_t untaken, uint64_t taken)
{
	struct block_part part = { 0 };

	if (tally->catalog->recording.origin == ORIGIN_SIMPLEPERF)
		add_range(&tally_binary(tally, block->image)->blocks, block, block,
			  untaken + taken);
	if (block->kind != BLOCK_PLAIN && block->flags & BLOCK_CONDITIONAL) {
		struct counts_condition *condition =
			table_get(&tally_binary(tally, block->image)->conditions,
				  &(uint64_t){ block_last_offset(block) });

		condition->taken += taken;
		condition->untaken += untaken;
	}
	while (is_symbolized(tally) && block_next_part(tally->catalog, block, &part)) {
		struct profile_function *function = function_of(tally, block->image, part.symbol);

		function->instructions += (untaken + taken) * part.count;
		if (starts_symbol(tally, part.symbol, block->offset + part.start))
			function->entries += untaken + taken;
	}
}

void tally_no_path(struct tally *tally, uint64_t instructions)
{
	if (is_symbolized(tally))
		function_of(tally, 0, 0)->instructions += instructions;
}
