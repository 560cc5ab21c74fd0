#include "machine/map_version.h"

struct mapping mapping_of(const struct map_record *map, struct image *image)
{
	/* perf gives a kernel no size when it may not read its addresses. */
	bool is_open = !map->size && (map->kind == MAP_KERNEL || map->kind == MAP_GUEST);

	return (struct mapping){ map->start,
				 is_open ? UINT64_MAX : add_saturating(map->start, map->size),
				 map->start, map->offset, image };
}

/* The index of the highest mapping that starts at or below the address. */
static size_t search(const struct map_version *version, uint64_t address)
{
	size_t low = 0, high = version->mappings.count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (version->mappings.items[middle].start > address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool is_anonymous(const struct mapping *mapping)
{
	return mapping->image && mapping->image->record.kind == IMAGE_ANONYMOUS;
}

bool map_version_conflicts(const struct map_version *version, const struct mapping *mapping)
{
	const struct mapping *all = version->mappings.items;

	for (size_t i = search(version, mapping->end - 1);
	     i < version->mappings.count && all[i].end > mapping->start; i++)
		if (!mappings_agree(&all[i], mapping) &&
		    !(is_anonymous(&all[i]) && is_anonymous(mapping)))
			return true;
	return false;
}

struct error *map_version_add(struct map_version *version, const struct mapping *mapping)
{
	if (version->mappings.count >= MAX_MAPPINGS)
		return error_new("a process has more than %d mappings", MAX_MAPPINGS);
	vec_reserve(&version->mappings, 2);

	struct mapping *all = version->mappings.items, replacement[3];
	size_t first = search(version, mapping->end - 1), last = first, count = 0;

	while (last < version->mappings.count && all[last].end > mapping->start)
		last++;
	if (first < last && all[first].end > mapping->end) {
		replacement[count] = all[first];
		replacement[count++].start = mapping->end;
	}
	replacement[count++] = *mapping;
	if (first < last && all[last - 1].start < mapping->start) {
		replacement[count] = all[last - 1];
		replacement[count++].end = mapping->start;
	}
	memmove(all + first + count, all + last, (version->mappings.count - last) * sizeof(*all));
	memcpy(all + first, replacement, count * sizeof(*all));
	version->mappings.count += count - (last - first);
	return NULL;
}

bool mapping_find(const struct mapping *mapping, uint64_t address, struct mapping *found)
{
	if (address < mapping->start) {
		found->end = MIN(found->end, mapping->start);
		return false;
	}
	if (address >= mapping->end) {
		found->start = MAX(found->start, mapping->end);
		return false;
	}
	*found = (struct mapping){ MAX(found->start, mapping->start), MIN(found->end, mapping->end),
				   mapping->map_start, mapping->map_offset, mapping->image };
	return true;
}

bool map_version_find(const struct map_version *version, uint64_t address, struct mapping *found)
{
	size_t at = search(version, address);

	if (at)
		mapping_find(&version->mappings.items[at - 1], address, found);
	return at < version->mappings.count &&
	       mapping_find(&version->mappings.items[at], address, found);
}
