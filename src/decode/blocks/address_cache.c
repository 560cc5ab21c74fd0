#include "decode/blocks/address_cache.h"

#define MAX_VIEWS 65536

struct numbered_view {
	struct view_key {
		uint64_t versions[2], until;
		int32_t cpu;
		uint8_t spaces, is_64_bit, doubtful, dialect;
	} key;
	uint32_t number;
};

void address_cache_init(struct address_cache *cache,
			struct cached_address entries[static 1 << ADDRESS_CACHE_BITS])
{
	*cache = (struct address_cache){
		.entries = entries,
		.views = TABLE(struct numbered_view, key),
	};
}

void address_cache_free(struct address_cache *cache)
{
	block_reader_free(&cache->reader);
	table_free(&cache->views);
}

/* Entries need no clearing, because their views' numbers are not used again. */
void address_cache_forget(struct address_cache *cache)
{
	table_free(&cache->views);
	block_reader_free(&cache->reader);
	if (cache->last_view > UINT32_MAX - 4 * MAX_VIEWS) {
		memset(cache->entries, 0, sizeof(*cache->entries) << ADDRESS_CACHE_BITS);
		cache->last_view = 0;
	}
}

uint32_t address_cache_view(struct address_cache *cache, struct viewpoint *from)
{
	const struct view *view = &from->view;
	struct view_key key = { .until = view->until,
				.cpu = view->cpu,
				.spaces = view->spaces,
				.is_64_bit = view->is_64_bit,
				.doubtful = view->doubtful,
				.dialect = (uint8_t)from->dialect };

	for (size_t i = 0; i < ARRAY_SIZE(key.versions); i++)
		key.versions[i] = view->versions[i] ? view->versions[i]->serial : 0;
	if (cache->views.count == MAX_VIEWS)
		address_cache_forget(cache);

	struct numbered_view *entry = table_get(&cache->views, &key);

	from->reader = &cache->reader;
	return from->number = entry->number ?: (entry->number = cache->last_view += 2);
}
