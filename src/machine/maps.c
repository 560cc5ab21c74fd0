/* A randomised binary search tree, whose nodes are copied before a change if they are shared. */
#include "machine/maps.h"

struct maps {
	struct mapping mapping;
	struct maps *below, *above;
	uint32_t count, references;
};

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

bool maps_find(const struct maps *maps, uint64_t address, struct mapping *found)
{
	while (maps && !mapping_find(&maps->mapping, address, found))
		maps = address < maps->mapping.start ? maps->below : maps->above;
	return maps;
}

size_t maps_count(const struct maps *maps)
{
	return maps ? maps->count : 0;
}

struct maps *maps_copy(struct maps *maps)
{
	if (maps)
		maps->references++;
	return maps;
}

void maps_free(struct maps *maps)
{
	if (!maps || --maps->references)
		return;
	maps_free(maps->below);
	maps_free(maps->above);
	free(maps);
}

static struct maps *new_node(struct mapping mapping, struct maps *below, struct maps *above)
{
	return xmemdup(&(struct maps){ mapping, below, above, 1, 1 }, sizeof(struct maps));
}

/* Trades a reference for a node that may be changed, and must then be recounted. */
static struct maps *unshare(struct maps *node)
{
	if (node->references == 1)
		return node;
	node->references--;
	return new_node(node->mapping, maps_copy(node->below), maps_copy(node->above));
}

static struct maps *recount(struct maps *node)
{
	node->count = (uint32_t)(maps_count(node->below) + 1 + maps_count(node->above));
	return node;
}

/* Takes over both sets. Each one's chance to give the root is its share of the nodes. */
static struct maps *join(struct maps *below, struct maps *above)
{
	if (!below || !above)
		return below ?: above;

	/* Where nodes lie in memory is a source of chance that no recording can steer. */
	uint64_t mixed = ((uintptr_t)below + above->count) * UINT64_C(0x9e3779b97f4a7c15);
	uint64_t chance = (mixed ^ mixed >> 32 ^ (uintptr_t)above) * UINT64_C(0xbf58476d1ce4e5b9);

	if ((chance >> 32) % (below->count + above->count) < below->count) {
		below = unshare(below);
		below->above = join(below->above, above);
		return recount(below);
	}
	above = unshare(above);
	above->below = join(below, above->below);
	return recount(above);
}

/* Takes over the set, and parts it at the address. A mapping that spans it is cut in two. */
static void split(struct maps *node, uint64_t address, struct maps **below, struct maps **above)
{
	if (!node) {
		*below = *above = NULL;
		return;
	}
	node = unshare(node);
	if (address <= node->mapping.start) {
		split(node->below, address, below, &node->below);
		*above = recount(node);
		return;
	}
	if (address >= node->mapping.end) {
		split(node->above, address, &node->above, above);
	} else {
		struct maps *rest = new_node(node->mapping, NULL, NULL);

		node->mapping.end = rest->mapping.start = address;
		*above = join(rest, node->above);
		node->above = NULL;
	}
	*below = recount(node);
}

void maps_add(struct maps **maps, const struct mapping *mapping)
{
	struct maps *below, *replaced, *above;

	split(*maps, mapping->start, &below, &above);
	split(above, mapping->end, &replaced, &above);
	maps_free(replaced);
	*maps = join(join(below, new_node(*mapping, NULL, NULL)), above);
}
