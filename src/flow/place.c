#include "flow/place.h"

struct site place_site(const struct catalog *catalog, struct place place)
{
	if (place.kept)
		return place.kept->site;

	const struct block *block = &catalog->blocks.items[place.block];
	const uint8_t *code = block_code(catalog, block);
	unsigned size = block_instruction_size(catalog, block, place.at);
	struct site site = {
		.address = block->address + place.at,
		.offset = block->offset + place.at,
		.image = block->image,
		.names = block_names_at(catalog, block, place.at),
		.isa = block->isa,
	};

	if (code && (uint64_t)place.at + size <= block->size) {
		site.size = (uint8_t)size;
		memcpy(site.code, code + place.at, size);
	}
	return site;
}

struct kept_entry {
	struct place original;
	struct kept_place *copy;
};

void kept_places_begin(struct kept_places *kept)
{
	table_each(struct kept_entry, entry, &kept->earlier)
		free(entry->copy);
	table_free(&kept->earlier);
	kept->earlier = kept->copies;
	kept->copies = TABLE(struct kept_entry, original);
}

void place_keep(struct kept_places *kept, const struct catalog *catalog, struct place *place)
{
	if (!place_is_known(*place))
		return;

	struct kept_entry *entry = table_get(&kept->copies, place);

	if (!entry->copy) {
		const struct block *block = place_block(catalog, *place);
		struct kept_place copy = { *block,
					   place->kept ? place->kept->region
						       : catalog->regions.items[block->region],
					   place_site(catalog, *place) };

		copy.block.flags &= (uint8_t)~BLOCK_HAS_CODE;
		copy.block.region = copy.block.span_count = 0;
		entry->copy = xmemdup(&copy, sizeof(copy));
	}
	*place = (struct place){ .at = place->at, .kept = entry->copy };
}

void kept_places_free(struct kept_places *kept)
{
	/* Each call frees one of the two generations. */
	kept_places_begin(kept);
	kept_places_begin(kept);
}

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

	struct block_names names = block_names_at(catalog, block, part->start);

	part->symbol = names.symbol;
	part->line = names.line;
	part->end = block->size;
	part->count = block->count - part->counted;
	for (; part->next_span < block->span_count; part->next_span++) {
		const struct span *span =
			&catalog->spans.items[block->first_span + part->next_span];

		if (span->symbol != part->symbol || (part->by_line && span->line != part->line)) {
			uint32_t count = count_between(catalog, block, part->start, span->start);

			part->end = span->start;
			part->count = MIN(count, part->count);
			break;
		}
	}
	part->counted += part->count;
	return true;
}
