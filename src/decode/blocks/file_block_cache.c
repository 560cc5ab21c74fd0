#include "decode/blocks/file_block_cache.h"

#define MAX_SHAPES (1u << 20)

struct shape {
	struct shape_key {
		uint64_t offset;
		uint32_t image;
		uint16_t isa, dialect;
	} key;
	uint32_t size, count;
	int32_t displacement; /* from the block to its target */
	uint8_t kind, flags, last_size, target_isa;
};

void file_block_cache_init(struct file_block_cache *file_blocks, struct memory *memory)
{
	*file_blocks =
		(struct file_block_cache){ .memory = memory, .known = TABLE(struct shape, key) };
}

void file_block_cache_free(struct file_block_cache *file_blocks)
{
	table_free(&file_blocks->known);
	for (size_t i = 0; i < DIALECT_COUNT; i++)
		probe_free(file_blocks->probes[i]);
}

void file_block_cache_trim(struct file_block_cache *file_blocks)
{
	if (file_blocks->known.count > MAX_SHAPES)
		table_free(&file_blocks->known);
}

static struct probe *probe_for(struct file_block_cache *file_blocks, const struct viewpoint *from)
{
	struct probe **probe = &file_blocks->probes[from->dialect];

	return *probe ?: (*probe = probe_new(from->source, file_blocks->memory));
}

/* OpenCSD reads a whole word for the last instruction. */
bool walk_fits(const struct walk *walk, const struct extent *extent)
{
	return !walk->runs_off &&
	       walk->block.size - walk->block.last_size + 4u <= extent->end - walk->block.address;
}

static struct walk walk_of_shape(const struct shape *shape, uint64_t address)
{
	uint64_t target = address + (uint64_t)(int64_t)shape->displacement;

	return (struct walk){
		.block = { .address = address,
			   .size = shape->size,
			   .count = shape->count,
			   .isa = (uint8_t)shape->key.isa,
			   .kind = shape->kind,
			   .flags = shape->flags,
			   .last_size = shape->last_size },
		.target = shape->key.isa == ISA_A64 ? target : (uint32_t)target,
		.target_isa = shape->target_isa,
	};
}

bool file_block_cache_can_keep(const struct extent *extent, uint64_t address, enum isa isa)
{
	return extent->image && extent->image->record.kind == IMAGE_ELF &&
	       (extent->offset ^ extent->start) % 4 == 0 && (isa == ISA_A64 || address >> 32 == 0);
}

struct walk file_block_cache_walk(struct file_block_cache *file_blocks,
				  const struct viewpoint *from, const struct extent *extent,
				  uint64_t address, enum isa isa)
{
	struct shape_key key = { extent->offset + (address - extent->start),
				 extent->image->record.id, (uint16_t)isa, (uint16_t)from->dialect };
	bool shared = file_block_cache_can_keep(extent, address, isa);
	const struct shape *shape = shared ? table_find(&file_blocks->known, &key) : NULL;
	struct walk walk;

	if (shape && (walk = walk_of_shape(shape, address), walk_fits(&walk, extent)))
		return walk;
	walk = probe_block(probe_for(file_blocks, from), &from->view, address, isa, UINT64_MAX);
	if (shared && walk_fits(&walk, extent) && walk.block.size <= BLOCK_MAX_CODE)
		*(struct shape *)table_get(&file_blocks->known, &key) = (struct shape){
			key,
			walk.block.size,
			walk.block.count,
			(int32_t)(walk.target - address),
			walk.block.kind,
			walk.block.flags,
			walk.block.last_size,
			walk.target_isa,
		};
	return walk;
}
