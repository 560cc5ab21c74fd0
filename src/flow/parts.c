#include "flow/parts.h"

static uint32_t count_between(const struct catalog *catalog, const struct block *block,
			      uint32_t start, uint32_t end)
{
	uint32_t count = 0;

	if (block->isa != ISA_T32 || !block_code(catalog, block))
		return (end - start) / block_instruction_size(catalog, block, start);
	for (uint32_t at = start; at < end; at += block_instruction_size(catalog, block, at))
		count++;
	return count;
}

bool block_next_part(const struct catalog *catalog, const struct block *block,
		     struct block_part *part)
{
	if (part->end == block->size)
		return false;
	part->start = part->end;
	part->symbol = block_names_at(catalog, block, part->start).symbol;
	part->end = block->size;
	part->count = block->count - part->counted;
	for (; part->next_span < block->span_count; part->next_span++) {
		const struct span *span =
			&catalog->spans.items[block->first_span + part->next_span];

		if (span->symbol != part->symbol) {
			uint32_t count = count_between(catalog, block, part->start, span->start);

			part->end = span->start;
			part->count = MIN(count, part->count);
			break;
		}
	}
	part->counted += part->count;
	return true;
}
