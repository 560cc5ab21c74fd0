#include "decode/blocks/block_cache.h"

#include <sys/mman.h>

#define BLOCKS_SIZE (MAX_BLOCKS * sizeof(struct known_block))
#define LINKS_SIZE (2 * (size_t)MAX_BLOCKS * sizeof(int32_t))

/* Past the first amount of code the dictionary asks for a reset; past the second it keeps none. */
#define CODE_BUDGET (32 * MIB)
#define CODE_LIMIT (128 * MIB)

struct region_id {
	struct region_key {
		uint64_t image, start, end, offset;
	} key;
	uint32_t id;
};

/* A key's form is the block's flags and these. */
enum {
	FORM_AMBIGUOUS = 1 << 1,
	FORM_START = 1 << 2, /* not a block, but the address where one starts */
};

struct block_id {
	struct block_key {
		uint32_t address[2]; /* halves, to keep the entry small */
		uint32_t size;
		uint8_t isa, kind, dialect, form;
	} key;
	uint32_t id;
};

/* Address space for the most there can be; only the pages that are touched take memory. */
static void *reserve(size_t size)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return must_have(pages == MAP_FAILED ? NULL : pages);
}

void block_cache_init(struct block_cache *block_cache, struct memory *memory)
{
	*block_cache = (struct block_cache){
		.memory = memory,
		.blocks = reserve(BLOCKS_SIZE),
		.links = reserve(LINKS_SIZE),
		/* It is held for less time than it takes to sleep and wake. */
		.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
		.region_ids = TABLE(struct region_id, key),
	};
	file_block_cache_init(&block_cache->file_blocks, memory);
}

static void forget_ids(struct block_cache *block_cache)
{
	table_free(&block_cache->region_ids);
	vec_each(table, &block_cache->block_ids)
		table_free(table);
	block_cache->block_ids.count = 0;
	block_cache->regions.count = block_cache->written_regions = block_cache->code_size = 0;
	block_cache->count = block_cache->written_count = 0;
}

void block_cache_free(struct block_cache *block_cache)
{
	forget_ids(block_cache);
	file_block_cache_free(&block_cache->file_blocks);
	munmap(block_cache->blocks, BLOCKS_SIZE);
	munmap(block_cache->links, LINKS_SIZE);
	vec_free(&block_cache->block_ids);
	vec_free(&block_cache->images);
	vec_free(&block_cache->regions);
	vec_free(&block_cache->unwritten_code);
}

static uint32_t region_of(struct block_cache *block_cache, const struct extent *extent)
{
	struct image *image = extent->image;

	if (!image)
		return 0;
	if (!image->record.id) {
		vec_push(&block_cache->images, image);
		image->record.id = (uint32_t)block_cache->images.count;
	}

	struct region_id *region = table_get(&block_cache->region_ids,
					     &(struct region_key){ image->record.id, extent->start,
								   extent->end, extent->offset });

	if (!region->id) {
		region->id = (uint32_t)block_cache->regions.count + 1;
		vec_push(&block_cache->regions,
			 (struct region_record){ region->id, image->record.id, extent->start,
						 extent->end, extent->offset });
	}
	return region->id;
}

static bool read_all(struct memory *memory, const struct view *view, struct extent extent,
		     uint64_t address, uint8_t *to, size_t size)
{
	for (size_t done = 0, got; done < size; done += got)
		if (!(got = memory_fetch(memory, view, &extent, address + done, to + done,
					 size - done)))
			return false;
	return true;
}

static bool is_svc(uint32_t word, enum isa isa)
{
	if (isa == ISA_A64)
		return (word & 0xffe0001f) == 0xd4000001;
	if (isa == ISA_A32)
		return (word & 0x0f000000) == 0x0f000000 && word >> 28 != 0xf;
	return word >> 24 == 0xdf;
}

static void inspect_code(struct block_cache *block_cache, const struct view *view,
			 const struct extent *extent, struct known_block *block)
{
	struct block_definition *definition = &block->definition;
	size_t previous_size = definition->isa == ISA_T32 ? 2 : 4;
	uint8_t previous[4] = { 0 };

	if (definition->address >= extent->start + previous_size &&
	    read_all(block_cache->memory, view, *extent, definition->address - previous_size,
		     previous + 4 - previous_size, previous_size) &&
	    is_svc(load32(previous), definition->isa))
		definition->flags |= BLOCK_AFTER_SYSCALL;
	if (!definition->count || definition->size > BLOCK_MAX_CODE ||
	    block_cache->code_size > CODE_LIMIT)
		return;

	uint8_t *code = vec_reserve(&block_cache->unwritten_code, definition->size);

	if (!read_all(block_cache->memory, view, *extent, definition->address, code,
		      definition->size))
		return;
	definition->flags |= BLOCK_HAS_CODE;
	block_cache->unwritten_code.count += definition->size;
	block_cache->code_size += definition->size;

	/*
	 * Only A64 is judged, since in Thumb an IT block can make any branch conditional. Some
	 * trace units give a branch to the next instruction as not taken.
	 */
	block->must_branch = definition->isa == ISA_A64 && definition->kind != BLOCK_PLAIN &&
			     !(definition->flags & BLOCK_CONDITIONAL) &&
			     (load32(code + definition->size - 4) & 0x7fffffff) != 0x14000001;
}

static struct block_key key_of(const struct block_definition *block, unsigned dialect,
			       unsigned form)
{
	return (struct block_key){ { (uint32_t)block->address, (uint32_t)(block->address >> 32) },
				   block->size,
				   block->isa,
				   block->kind,
				   (uint8_t)dialect,
				   (uint8_t)form };
}

/* A table for each region stays in the cache, when processes come and go by the thousand. */
static struct table *ids_in(struct block_cache *block_cache, uint32_t region)
{
	while (block_cache->block_ids.count <= region)
		vec_push(&block_cache->block_ids, TABLE(struct block_id, key));
	return &block_cache->block_ids.items[region];
}

static uint32_t define(struct block_cache *block_cache, const struct viewpoint *from,
		       const struct extent *extent, struct block_definition range)
{
	if (block_cache->count == MAX_BLOCKS - 1)
		return 0;

	struct block_key key = key_of(&range, from->dialect,
				      range.flags | (extent->ambiguous ? FORM_AMBIGUOUS : 0));
	struct block_id *entry = table_get(ids_in(block_cache, range.region), &key);

	if (!entry->id) {
		struct known_block *block = &block_cache->blocks[entry->id = ++block_cache->count];

		*block =
			(struct known_block){ .definition = range, .ambiguous = extent->ambiguous };
		inspect_code(block_cache, &from->view, extent, block);
	}
	return entry->id;
}

uint32_t block_cache_define(struct block_cache *block_cache, const struct viewpoint *from,
			    struct block_definition range)
{
	struct extent extent = memory_find(block_cache->memory, &from->view, range.address);

	pthread_mutex_lock(&block_cache->lock);
	range.region = region_of(block_cache, &extent);

	uint32_t id = define(block_cache, from, &extent, range);

	pthread_mutex_unlock(&block_cache->lock);
	return id;
}

static uint32_t block_at(struct block_cache *block_cache, const struct viewpoint *from,
			 const struct extent *extent, struct block_definition start)
{
	struct block_key key = key_of(&start, from->dialect, FORM_START);
	bool notes_start = !file_block_cache_can_keep(extent, start.address, start.isa);
	const struct block_id *known =
		notes_start ? table_find(ids_in(block_cache, start.region), &key) : NULL;
	uint32_t word;

	if (known)
		return known->id;
	if (memory_read(block_cache->memory, &from->view, extent, start.address, &word, 4) < 4)
		return define(block_cache, from, extent, start);

	struct walk walk = file_block_cache_walk(&block_cache->file_blocks, from, extent,
						 start.address, start.isa);

	walk.block.region = start.region;

	uint32_t id = define(block_cache, from, extent, walk.block);
	struct known_block *block = &block_cache->blocks[id];

	if (walk.block.count && id && !block->walked) {
		block->walked = true;
		block->runs_off = walk.runs_off;
		block->contained = walk_fits(&walk, extent);
		block->target = walk.target;
		block->target_isa = walk.target_isa;
	}
	if (notes_start && block->contained)
		((struct block_id *)table_get(ids_in(block_cache, start.region), &key))->id = id;
	return id;
}

uint32_t block_cache_block_at(struct block_cache *block_cache, const struct viewpoint *from,
			      uint64_t address, enum isa isa)
{
	struct extent extent = memory_find(block_cache->memory, &from->view, address);

	pthread_mutex_lock(&block_cache->lock);

	struct block_definition start = { .address = address,
					  .region = region_of(block_cache, &extent),
					  .isa = (uint8_t)isa };
	uint32_t id = block_at(block_cache, from, &extent, start);

	pthread_mutex_unlock(&block_cache->lock);
	return id;
}

void block_cache_write(struct block_cache *block_cache, struct flow_writer *writer)
{
	const uint8_t *code = block_cache->unwritten_code.items;

	while (block_cache->written_images < block_cache->images.count)
		RECORD_WRITE(writer->out, FRAME_IMAGE, image,
			     block_cache->images.items[block_cache->written_images++]->record);
	while (block_cache->written_regions < block_cache->regions.count)
		RECORD_WRITE(writer->out, FRAME_REGION, region,
			     block_cache->regions.items[block_cache->written_regions++]);
	while (block_cache->written_count < block_cache->count) {
		const struct block_definition *block =
			&block_cache->blocks[++block_cache->written_count].definition;

		flow_write_block(writer, block, code);
		if (block->flags & BLOCK_HAS_CODE)
			code += block->size;
	}
	block_cache->unwritten_code.count = 0;
}

bool block_cache_exceeds(const struct block_cache *block_cache, uint32_t max_blocks)
{
	return block_cache->count > max_blocks || block_cache->code_size > CODE_BUDGET;
}

void block_cache_reset(struct block_cache *block_cache, struct flow_writer *writer)
{
	block_cache_write(block_cache, writer);
	flow_write_reset(writer);
	memset(block_cache->links, 0, 2 * ((size_t)block_cache->count + 1) * sizeof(int32_t));
	forget_ids(block_cache);
	file_block_cache_trim(&block_cache->file_blocks);
}
