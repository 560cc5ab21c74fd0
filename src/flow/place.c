#include "flow/place.h"

struct site place_site(const struct catalog *catalog, struct place place)
{
	if (place.kept)
		return *place.kept;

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
