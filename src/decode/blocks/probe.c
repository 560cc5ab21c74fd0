#include "decode/blocks/probe.h"

struct probe {
	struct walker *walker;
	struct memory *memory;

	/* Of the walk under way. */
	const struct view *view;
	struct extent extent;
	uint64_t limit;
};

unsigned dialect_of(const struct source_record *source)
{
	return walker_kind(source) << 1 | !!(source->config & TRCCONFIGR_RETURN_STACK);
}

struct probe *probe_new(const struct source_record *source, struct memory *memory)
{
	struct probe probe = { .walker = walker_new(source), .memory = memory };

	return xmemdup(&probe, sizeof(probe));
}

void probe_free(struct probe *probe)
{
	if (probe)
		walker_free(probe->walker);
	free(probe);
}

static size_t read_code(void *self, uint64_t address, void *to, size_t size)
{
	struct probe *probe = self;

	size = MIN(size, subtract_saturating(probe->limit, address));
	return memory_fetch(probe->memory, probe->view, &probe->extent, address, to, size);
}

struct walk probe_block(struct probe *probe, const struct view *view, uint64_t address,
			enum isa isa, uint64_t limit)
{
	probe->view = view;
	probe->limit = limit;
	probe->extent = (struct extent){ 0 };
	return walker_walk(probe->walker, address, isa, read_code, probe);
}
