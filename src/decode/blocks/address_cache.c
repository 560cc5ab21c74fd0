#include "decode/blocks/address_cache.h"

#define MAX_VIEWS 65536
#define MAX_CODE_NUMBERS (1u << 30)
#define WINDOW_SIZE (UINT64_C(1) << CODE_WINDOW_BITS)

struct numbered_view {
	struct view_key {
		uint64_t versions[2], until;
		int32_t cpu;
		uint8_t spaces, is_64_bit, doubtful, dialect;
	} key;
	uint32_t number;
};

struct numbered_window {
	struct window_key {
		uint64_t start;
		uint32_t mapping, is_64_bit;
	} key;
	uint32_t number;
};

void address_cache_init(struct address_cache *cache, struct address_tables *tables)
{
	*cache = (struct address_cache){
		.tables = tables,
		.views = TABLE(struct numbered_view, key),
		.numbered_windows = TABLE(struct numbered_window, key),
	};
}

void address_cache_free(struct address_cache *cache)
{
	block_reader_free(&cache->reader);
	table_free(&cache->views);
	table_free(&cache->numbered_windows);
}

/* Entries need no clearing, because their views' numbers are not used again. */
void address_cache_forget(struct address_cache *cache)
{
	table_free(&cache->views);
	block_reader_free(&cache->reader);
	if (cache->last_view > UINT32_MAX - 4 * MAX_VIEWS) {
		memset(cache->tables, 0, sizeof(*cache->tables));
		cache->last_view = 0;
	}
}

void address_cache_reset(struct address_cache *cache)
{
	address_cache_forget(cache);
	table_free(&cache->numbered_windows);
	cache->code_numbers = 0;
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

static void number_window(struct address_cache *cache, const struct recent_extent *recent,
			  bool is_64_bit, struct code_window *window)
{
	uint64_t last = MIN(window->start + (WINDOW_SIZE - 1), recent->extent.end - 1);

	window->start = MAX(window->start, recent->extent.start);
	window->size = (uint32_t)(last - window->start + 1);

	struct numbered_window *numbered =
		table_get(&cache->numbered_windows,
			  &(struct window_key){ window->start, recent->mapping, is_64_bit });

	if (!numbered->number) {
		numbered->number = FIRST_CODE_NUMBER + cache->code_numbers;
		cache->code_numbers += window->size;
	}
	window->number = numbered->number;
}

const struct code_window *address_cache_window(struct address_cache *cache,
					       struct block_cache *block_cache,
					       const struct viewpoint *from, uint64_t address)
{
	struct code_window *set = code_window_set(cache->tables, from->number, address);
	struct code_window window = { address & -WINDOW_SIZE, WINDOW_SIZE, from->number, 0 };

	if (code_window_covers(&set[1], from->number, address))
		return &set[1];

	/* Many extents in one window, as of a JIT's code, would only displace one another. */
	bool is_crowded = code_window_covers(&window, set[0].view, set[0].start) &&
			  code_window_covers(&window, set[1].view, set[1].start);
	const struct recent_extent *recent = block_cache_extent(block_cache, from, address);

	if (recent->region && address < recent->extent.end && !is_crowded &&
	    cache->code_numbers < MAX_CODE_NUMBERS)
		number_window(cache, recent, from->view.is_64_bit, &window);
	set[1] = set[0];
	set[0] = window;
	return set;
}
