#include "machine/memory.h"

struct waiting_poke {
	uint64_t time, address;
	uint8_t *code;
	size_t size;
};

struct patch {
	uint64_t word; /* an address divided by four */
	uint8_t bytes[4], present;
};

void memory_init(struct memory *memory, struct machine *machine, struct image_cache *image_cache)
{
	*memory = (struct memory){ .machine = machine,
				   .image_cache = image_cache,
				   .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
				   .patches = TABLE(struct patch, word) };
}

void memory_free(struct memory *memory)
{
	for (size_t i = memory->first_poke; i < memory->pokes.count; i++)
		free(memory->pokes.items[i].code);
	vec_free(&memory->pokes);
	table_free(&memory->patches);
}

/* A core's own dumps come first, and then those of the cores that share its memory. */
static bool find_dump(const struct machine *machine, const struct view *view, uint64_t address,
		      struct mapping *found)
{
	for (int own = 1; own >= 0; own--)
		vec_each(dump, &machine->dumps)
			if ((dump->cpu == view->cpu || dump->cpu == NONE) == own &&
			    dump->spaces & view->spaces &&
			    mapping_find(&dump->mapping, address, found))
				return true;
	return false;
}

/* Returns whether the version has other code at the address than was found already. */
static bool find_in_version(const struct map_version *version, uint64_t address,
			    struct mapping *found)
{
	struct mapping before = *found;

	return maps_find(version->maps, address, found) && before.image &&
	       mappings_conflict(&before, found);
}

/* Returns whether versions that may all be in force disagree. */
static bool find_in_versions(const struct view *view, uint64_t address, struct mapping *found)
{
	bool ambiguous = false;

	for (const struct map_version *version = view->versions[0]; version; version++) {
		ambiguous |= find_in_version(version, address, found);
		if (found->image && !view->doubtful)
			return false;
		if (!view->until || version->serial == view->until)
			break;
	}
	return (view->versions[1] && find_in_version(view->versions[1], address, found)) ||
	       ambiguous;
}

struct extent memory_find(struct memory *memory, const struct view *view, uint64_t address)
{
	struct mapping found = EVERYWHERE;
	bool ambiguous = false;

	if (!find_dump(memory->machine, view, address, &found))
		ambiguous = find_in_versions(view, address, &found);

	struct extent extent = { .start = found.start, .end = found.end, .ambiguous = ambiguous };

	if (!found.image || ambiguous)
		return extent;
	pthread_mutex_lock(&memory->lock);
	image_cache_open(memory->image_cache, found.image);
	pthread_mutex_unlock(&memory->lock);
	extent.image = found.image;
	extent.offset = image_offset_of_map(found.image, found.map_start, found.map_offset) +
			(found.start - found.map_start);
	return extent;
}

static void apply_patches(const struct memory *memory, uint64_t address, uint8_t *code, size_t size)
{
	const struct patch *patch = NULL;

	for (size_t i = 0; i < size; i++) {
		uint64_t word = (address + i) / 4, byte = (address + i) % 4;

		if (!i || !byte)
			patch = table_find(&memory->patches, &word);
		if (patch && patch->present >> byte & 1)
			code[i] = patch->bytes[byte];
	}
}

size_t memory_read(const struct memory *memory, const struct view *view,
		   const struct extent *extent, uint64_t address, void *to, size_t size)
{
	const struct image *image = extent->image;
	uint8_t *code = to;

	if (!image ||
	    !(image->isas & (view->is_64_bit ? 1 << ISA_A64 : 1 << ISA_A32 | 1 << ISA_T32)))
		return 0;

	size_t got = image_read(image, extent->offset + (address - extent->start), to,
				MIN(size, extent->end - address));

	if (memory->patches.count && !view->is_guest &&
	    (image->record.kind == IMAGE_KERNEL || image->record.kind == IMAGE_MODULE))
		apply_patches(memory, address, to, got);

	/* OpenCSD reads four bytes for any instruction, even a 16-bit one that ends the image. */
	if (got == 2 && size >= 4 && !view->is_64_bit && code[1] < 0xe8) {
		code[2] = code[3] = 0;
		return 4;
	}
	return got;
}

size_t memory_fetch(struct memory *memory, const struct view *view, struct extent *recent,
		    uint64_t address, void *to, size_t size)
{
	if (address < recent->start || address >= recent->end)
		*recent = memory_find(memory, view, address);
	return memory_read(memory, view, recent, address, to, size);
}

void memory_add_poke(struct memory *memory, const struct poke_record *poke)
{
	vec_push(&memory->pokes, (struct waiting_poke){ poke->time, poke->address,
							xmemdup(poke->code.data, poke->code.size),
							poke->code.size });
}

uint64_t memory_next_poke(const struct memory *memory)
{
	return memory->first_poke < memory->pokes.count
		       ? memory->pokes.items[memory->first_poke].time
		       : UINT64_MAX;
}

bool memory_apply_pokes(struct memory *memory, uint64_t time)
{
	size_t first = memory->first_poke;

	for (; memory->first_poke < memory->pokes.count &&
	       memory->pokes.items[memory->first_poke].time <= time;
	     memory->first_poke++) {
		struct waiting_poke *poke = &memory->pokes.items[memory->first_poke];

		for (size_t i = 0; i < poke->size; i++) {
			uint64_t word = (poke->address + i) / 4, byte = (poke->address + i) % 4;
			struct patch *patch = table_get(&memory->patches, &word);

			patch->bytes[byte] = poke->code[i];
			patch->present |= (uint8_t)(1 << byte);
		}
		free(poke->code);
	}
	if (memory->first_poke == first)
		return false;
	if (memory->first_poke == memory->pokes.count)
		memory->first_poke = memory->pokes.count = 0;
	return true;
}
