#include "decode/blocks/block_cache.h"

#include "decode/blocks/huge_page.h"

_Static_assert(sizeof(struct block_page) <= HUGE_PAGE, "a page of blocks fits in one");

/* Past the first amount of code the cache asks for a reset; past the second it keeps no more. */
#define CODE_BUDGET (32 * MIB)
#define CODE_LIMIT (64 * MIB)
#define MAX_SHAPES (1u << 20)
#define IDS_PER_PAGE 64
#define MAX_ID_PAGES (1u << 17)
#define IDS_AT_ONCE 64
#define RECENT_SHAPES 16384
#define RECENT_ID_PAGES 1024

/* A block of a file, without the address that a mapping gives it. */
struct block_shape {
	uint64_t place;
	uint32_t size, count, code;
	int32_t displacement; /* from the block to its target */
	uint8_t kind, flags, last_size, target_isa;
	bool must_branch;
};

struct file_shapes {
	struct code_identity key;
	struct table shapes;
};

struct region_key {
	struct image *image;
	uint64_t start, end, offset;
};

/* A region as the sources of one dialect see it. */
struct file_mapping {
	struct mapping_key {
		uint32_t region, dialect;
	} key;
	VEC(uint32_t *) pages; /* of block IDs, by the index of the shape; NULL for none */
};

/*
 * A thread's copies. Short processes map the same files at new addresses, and with these their
 * blocks are made with no lock.
 */
struct recent_shapes {
	struct recent_shape {
		struct block_shape shape; /* none if its count is 0 */
		uint32_t file, index;
	} shapes[RECENT_SHAPES];

	struct recent_id_page {
		uint32_t mapping, number;
		uint32_t *ids; /* for atomic accesses */
	} pages[RECENT_ID_PAGES];
};

/* A block that has no shape: a location, part of a block, or one that leaves its region. */
struct odd_block {
	struct odd_block_key {
		struct block_definition definition;
		uint64_t target;
		uint32_t dialect;
		uint8_t target_isa, ambiguous, runs_off, contained;
	} key;
	uint32_t id;
};

#define ENTRY_AT(type, table, index) ((type *)(table)->entries + (index))
#define INDEX_OF(table, entry) ((uint32_t)((entry) - (__typeof__(entry))(table)->entries))

void block_cache_init(struct block_cache *block_cache, struct memory *memory)
{
	*block_cache = (struct block_cache){
		.memory = memory,
		.pages = { huge_page_new() },
		/* It is held for less time than it takes to sleep and wake. */
		.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
		.region_ids = { .key_size = sizeof(struct region_key),
				.entry_size = sizeof(struct region_key) },
		.mappings = TABLE(struct file_mapping, key),
		.odd_blocks = TABLE(struct odd_block, key),
		.files = TABLE(struct file_shapes, key),
		.code = xrealloc(NULL, CODE_LIMIT + BLOCK_MAX_CODE, 1),
	};
}

static void forget_ids(struct block_cache *block_cache)
{
	table_each(struct file_mapping, mapping, &block_cache->mappings) {
		vec_each(page, &mapping->pages)
			free(*page);
		vec_free(&mapping->pages);
	}
	table_free(&block_cache->mappings);
	table_free(&block_cache->region_ids);
	table_free(&block_cache->odd_blocks);
	block_cache->regions.count = block_cache->id_pages = block_cache->written_code = 0;
	block_cache->reserved_ids = block_cache->written_blocks = block_cache->written_regions = 0;
}

static void forget_files(struct block_cache *block_cache)
{
	table_each(struct file_shapes, file, &block_cache->files)
		table_free(&file->shapes);
	table_free(&block_cache->files);
	block_cache->shape_count = block_cache->code_size = 0;
}

void block_cache_free(struct block_cache *block_cache)
{
	forget_ids(block_cache);
	forget_files(block_cache);
	for (size_t i = 0; i < ARRAY_SIZE(block_cache->pages); i++)
		huge_page_free(block_cache->pages[i]);
	vec_free(&block_cache->images);
	vec_free(&block_cache->regions);
	free(block_cache->code);
}

static void add_mapping(struct block_cache *block_cache, const struct viewpoint *from,
			struct recent_extent *recent)
{
	const struct extent *extent = &recent->extent;
	struct code_identity identity = code_identity_of(from, extent);
	struct file_shapes *file = table_get(&block_cache->files, &identity);
	struct region_key *region = table_get(
		&block_cache->region_ids,
		&(struct region_key){ extent->image, extent->start, extent->end, extent->offset });

	if (!file->shapes.entry_size)
		file->shapes = TABLE(struct block_shape, place);
	recent->region = INDEX_OF(&block_cache->region_ids, region) + 1;

	struct file_mapping *mapping = table_get(
		&block_cache->mappings, &(struct mapping_key){ recent->region, from->dialect });

	recent->file = INDEX_OF(&block_cache->files, file);
	recent->mapping = INDEX_OF(&block_cache->mappings, mapping);
}

const struct recent_extent *block_cache_extent(struct block_cache *block_cache,
					       const struct viewpoint *from, uint64_t address)
{
	struct block_reader *reader = from->reader;
	struct recent_extent *recent = reader->recent;

	for (; recent < reader->recent + ARRAY_SIZE(reader->recent); recent++)
		if ((recent->view == from->number) &
		    (address - recent->extent.start < recent->extent.end - recent->extent.start))
			return recent;
	recent = &reader->recent[reader->next_recent++ % ARRAY_SIZE(reader->recent)];
	*recent = (struct recent_extent){ memory_find(block_cache->memory, &from->view, address),
					  .view = from->number };
	if (recent->extent.image) {
		pthread_mutex_lock(&block_cache->lock);
		add_mapping(block_cache, from, recent);
		pthread_mutex_unlock(&block_cache->lock);
	}
	return recent;
}

/* Call it without the lock, before add_block(). ID 0 stands for no block, so it is passed over. */
static void reserve_ids(struct block_cache *block_cache, struct block_reader *reader)
{
	if (reader->next_id != reader->end_id)
		return;
	pthread_mutex_lock(&block_cache->lock);
	if (block_cache->reserved_ids < MAX_BLOCKS) {
		struct block_page **page =
			&block_cache->pages[block_cache->reserved_ids / BLOCKS_PER_PAGE];

		if (!*page)
			*page = huge_page_new();
		reader->next_id = block_cache->reserved_ids ?: 1;
		reader->end_id = block_cache->reserved_ids += IDS_AT_ONCE;
	}
	pthread_mutex_unlock(&block_cache->lock);
}

static uint32_t add_block(struct block_cache *block_cache, struct block_reader *reader,
			  const struct known_block *block)
{
	if (reader->next_id == reader->end_id)
		return 0;

	uint32_t id = reader->next_id++;
	struct block_page *page = block_cache->pages[id / BLOCKS_PER_PAGE];
	size_t index = id % BLOCKS_PER_PAGE;

	page->blocks[index] = *block;
	page->links[2 * index] = page->links[2 * index + 1] = 0;
	page->stream_ids[index] = 0;
	return id;
}

/* Takes the code of the reader's last block. */
static void keep_code(struct block_cache *block_cache, const struct viewpoint *from,
		      struct known_block *block)
{
	if (block_cache->code_size > CODE_LIMIT)
		block->definition.flags &= (uint8_t)~BLOCK_HAS_CODE;
	block->code = (uint32_t)block_cache->code_size;
	if (!(block->definition.flags & BLOCK_HAS_CODE))
		return;
	memcpy(block_cache->code + block->code, from->reader->code.items, block->definition.size);
	block_cache->code_size += block->definition.size;
}

static uint32_t add_odd_block(struct block_cache *block_cache, const struct viewpoint *from,
			      struct known_block *block)
{
	struct odd_block *odd =
		table_get(&block_cache->odd_blocks,
			  &(struct odd_block_key){ block->definition, block->target, from->dialect,
						   block->target_isa, block->ambiguous,
						   block->runs_off, block->contained });

	if (!odd->id) {
		keep_code(block_cache, from, block);
		odd->id = add_block(block_cache, from->reader, block);
	}
	return odd->id;
}

static struct table *shapes_of(const struct block_cache *block_cache,
			       const struct recent_extent *recent)
{
	return &ENTRY_AT(struct file_shapes, &block_cache->files, recent->file)->shapes;
}

/* Where the extent's mapping keeps the ID of the block that has the shape with this index. */
static uint32_t *id_of_shape(struct block_cache *block_cache, struct block_reader *reader,
			     const struct recent_extent *recent, uint32_t index)
{
	uint32_t number = index / IDS_PER_PAGE;
	struct recent_id_page *known =
		&reader->shapes->pages[(recent->mapping * 167 + number) % RECENT_ID_PAGES];

	if (!known->ids || known->mapping != recent->mapping || known->number != number) {
		pthread_mutex_lock(&block_cache->lock);

		struct file_mapping *mapping =
			ENTRY_AT(struct file_mapping, &block_cache->mappings, recent->mapping);
		uint32_t **page = vec_at(&mapping->pages, number);

		block_cache->id_pages += !*page;
		*page = *page ?: xcalloc(IDS_PER_PAGE, sizeof(**page));
		*known = (struct recent_id_page){ recent->mapping, number, *page };
		pthread_mutex_unlock(&block_cache->lock);
	}
	return &known->ids[index % IDS_PER_PAGE];
}

/* The ID of the block that has this shape in the extent. */
static uint32_t place_shape(struct block_cache *block_cache, struct block_reader *reader,
			    const struct recent_extent *recent, const struct recent_shape *found,
			    uint64_t address, enum isa isa)
{
	const struct block_shape *shape = &found->shape;
	uint32_t *shared = id_of_shape(block_cache, reader, recent, found->index);
	uint32_t first = __atomic_load_n(shared, __ATOMIC_ACQUIRE);
	uint64_t target = address + (uint64_t)(int64_t)shape->displacement;

	if (first)
		return first;

	uint32_t id = add_block(
		block_cache, reader,
		&(struct known_block){ .definition = { address, recent->region, shape->size,
						       shape->count, (uint8_t)isa, shape->kind,
						       shape->flags, shape->last_size },
				       .target = isa == ISA_A64 ? target : (uint32_t)target,
				       .target_isa = shape->target_isa,
				       .must_branch = shape->must_branch,
				       .contained = true,
				       .code = shape->code });

	/* If another thread was first, this ID is never used. */
	return __atomic_compare_exchange_n(shared, &first, id, false, __ATOMIC_ACQ_REL,
					   __ATOMIC_ACQUIRE)
		       ? id
		       : first;
}

/* Another thread may have added it meanwhile. */
static const struct block_shape *add_shape(struct block_cache *block_cache,
					   const struct viewpoint *from, struct table *shapes,
					   uint64_t place, struct known_block *block)
{
	const struct block_definition *definition = &block->definition;
	struct block_shape *shape = table_get(shapes, &place);

	if (shape->count)
		return shape;
	keep_code(block_cache, from, block);
	block_cache->shape_count++;
	*shape = (struct block_shape){ place,
				       definition->size,
				       definition->count,
				       block->code,
				       (int32_t)(block->target - definition->address),
				       definition->kind,
				       definition->flags,
				       definition->last_size,
				       block->target_isa,
				       block->must_branch };
	return shape;
}

/* A block's flags depend on the instruction before it, so that must be in the extent too. */
static bool may_have_shape(const struct extent *extent, uint64_t address, enum isa isa)
{
	return extent->image && address - extent->start >= 4 &&
	       address % (isa == ISA_T32 ? 2 : 4) == 0 && (isa == ISA_A64 || address >> 32 == 0);
}

static struct recent_shape *recent_shape_at(struct block_reader *reader, uint32_t file,
					    uint64_t place)
{
	if (!reader->shapes)
		reader->shapes = xcalloc(1, sizeof(*reader->shapes));
	return &reader->shapes
			->shapes[(place / 8 + place / MIB * 4099 + file * 1031) % RECENT_SHAPES];
}

/* Sets `found` to the shape at the address and returns true, or else gives an odd block's ID. */
static bool find_shape(struct block_cache *block_cache, const struct viewpoint *from,
		       const struct recent_extent *recent, uint64_t address, enum isa isa,
		       struct recent_shape *found, uint32_t *id)
{
	const struct extent *extent = &recent->extent;
	bool is_shared = may_have_shape(extent, address, isa);
	uint64_t place = code_place(extent, address, isa);

	pthread_mutex_lock(&block_cache->lock);

	const struct block_shape *shape =
		is_shared ? table_find(shapes_of(block_cache, recent), &place) : NULL;

	if (!shape || shape->size > extent->end - address) {
		pthread_mutex_unlock(&block_cache->lock);

		struct known_block block =
			block_reader_walk(block_cache->memory, from, extent, address, isa);

		block.definition.region = recent->region;
		pthread_mutex_lock(&block_cache->lock);
		shape = NULL;
		if (is_shared && block.contained)
			shape = add_shape(block_cache, from, shapes_of(block_cache, recent), place,
					  &block);
		else
			*id = add_odd_block(block_cache, from, &block);
	}
	if (shape)
		*found = (struct recent_shape){ *shape, recent->file,
						INDEX_OF(shapes_of(block_cache, recent), shape) };
	pthread_mutex_unlock(&block_cache->lock);
	return shape;
}

uint32_t block_cache_block_at(struct block_cache *block_cache, const struct viewpoint *from,
			      uint64_t address, enum isa isa)
{
	const struct recent_extent *recent = block_cache_extent(block_cache, from, address);
	const struct extent *extent = &recent->extent;
	uint64_t place = code_place(extent, address, isa);
	struct recent_shape *found = recent_shape_at(from->reader, recent->file, place);
	bool is_known = found->shape.count && found->shape.place == place &&
			found->file == recent->file && found->shape.size <= extent->end - address &&
			may_have_shape(extent, address, isa);
	uint32_t id = 0;

	reserve_ids(block_cache, from->reader);
	if (!is_known && !find_shape(block_cache, from, recent, address, isa, found, &id))
		return id;
	return place_shape(block_cache, from->reader, recent, found, address, isa);
}

uint32_t block_cache_define(struct block_cache *block_cache, const struct viewpoint *from,
			    struct block_definition range)
{
	uint32_t id =
		range.count ? block_cache_block_at(block_cache, from, range.address, range.isa) : 0;
	const struct block_definition *whole = &block_cache_block(block_cache, id)->definition;

	if (id && whole->size == range.size && whole->kind == range.kind &&
	    !((whole->flags ^ range.flags) & BLOCK_CONDITIONAL))
		return id;

	const struct recent_extent *recent = block_cache_extent(block_cache, from, range.address);
	struct known_block block = { .definition = range };

	block.definition.region = recent->region;
	block.definition.flags &= BLOCK_CONDITIONAL;
	block_reader_inspect(block_cache->memory, from, &recent->extent, &block);
	reserve_ids(block_cache, from->reader);
	pthread_mutex_lock(&block_cache->lock);
	id = add_odd_block(block_cache, from, &block);
	pthread_mutex_unlock(&block_cache->lock);
	return id;
}

static uint32_t write_region(struct block_cache *block_cache, struct output *out, uint32_t id)
{
	struct region_record *region = vec_at(&block_cache->regions, id - 1);

	if (region->id)
		return region->id;
	pthread_mutex_lock(&block_cache->lock);

	struct region_key key = *ENTRY_AT(struct region_key, &block_cache->region_ids, id - 1);
	struct image_record *image = &key.image->record;

	pthread_mutex_unlock(&block_cache->lock);
	if (!image->id) {
		vec_push(&block_cache->images, key.image);
		image->id = (uint32_t)block_cache->images.count;
		RECORD_WRITE(out, FRAME_IMAGE, image, *image);
	}
	*region = (struct region_record){ ++block_cache->written_regions, image->id, key.start,
					  key.end, key.offset };
	RECORD_WRITE(out, FRAME_REGION, region, *region);
	return region->id;
}

static uint32_t *stream_id(const struct block_cache *block_cache, uint32_t id)
{
	return &block_cache->pages[id / BLOCKS_PER_PAGE]->stream_ids[id % BLOCKS_PER_PAGE];
}

uint32_t block_cache_write(struct block_cache *block_cache, struct flow_writer *writer, uint32_t id)
{
	const struct known_block *block = block_cache_block(block_cache, id);
	struct block_definition definition = block->definition;

	if (*stream_id(block_cache, id) || !id)
		return *stream_id(block_cache, id);
	if (definition.region)
		definition.region = write_region(block_cache, writer->out, definition.region);
	if (block_cache->written_code > CODE_LIMIT)
		definition.flags &= (uint8_t)~BLOCK_HAS_CODE;

	bool has_code = definition.flags & BLOCK_HAS_CODE;

	block_cache->written_code += has_code ? definition.size : 0;
	flow_write_block(writer, &definition, has_code ? block_cache->code + block->code : NULL);
	return *stream_id(block_cache, id) = ++block_cache->written_blocks;
}

void block_cache_write_steps(struct block_cache *block_cache, struct flow_writer *writer,
			     uint32_t *steps, size_t count)
{
	for (uint32_t *step = steps; count--; step++) {
		uint32_t id = *stream_id(block_cache, step_block(*step));

		if (!id)
			id = block_cache_write(block_cache, writer, step_block(*step));
		*step = id << 1 | step_taken(*step);
	}
}

static bool has_many_files(const struct block_cache *block_cache)
{
	return block_cache->code_size > CODE_BUDGET || block_cache->shape_count > MAX_SHAPES;
}

/* How many IDs are reserved depends on the threads, so it decides only where few are written. */
bool block_cache_exceeds(const struct block_cache *block_cache, uint32_t max_blocks)
{
	return block_cache->written_blocks > max_blocks ||
	       block_cache->reserved_ids >
		       MIN(2 * max_blocks + BLOCKS_PER_PAGE, MAX_BLOCKS / 4 * 3) ||
	       block_cache->written_code > CODE_BUDGET || block_cache->id_pages > MAX_ID_PAGES ||
	       has_many_files(block_cache);
}

void block_cache_reset(struct block_cache *block_cache, bool code_changed)
{
	forget_ids(block_cache);
	if (code_changed || has_many_files(block_cache))
		forget_files(block_cache);
}
