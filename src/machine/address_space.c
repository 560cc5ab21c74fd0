#include "machine/address_space.h"

/* Each layout that waits for its time is a whole copy. */
#define MAX_WAITING_MAPPINGS (1u << 20)

static struct map_version *map_version_new(const struct map_version *model, uint64_t serial,
					   uint64_t since)
{
	struct map_version *version = xcalloc(1, sizeof(*version));

	if (model)
		vec_append(&version->mappings, model->mappings.items, model->mappings.count);
	version->serial = serial;
	version->since = since;
	return version;
}

struct address_space *address_space_new(uint64_t serial, const struct address_space *parent)
{
	struct address_space *space = xcalloc(1, sizeof(*space));

	space->oldest = map_version_new(parent ? parent->latest : NULL, serial, 0);
	space->latest = space->progress.version = space->oldest;
	space->serial = serial;
	space->references = 1;
	return space;
}

struct address_space *address_space_retain(struct address_space *space)
{
	space->references++;
	return space;
}

static void drop_oldest(struct address_space *space)
{
	struct map_version *oldest = space->oldest;

	if (space->progress.version == oldest)
		space->progress = (struct address_space_progress){ .version = oldest->next };
	space->oldest = oldest->next;
	vec_free(&oldest->mappings);
	free(oldest);
}

void address_space_release(struct address_space *space)
{
	if (--space->references)
		return;
	while (space->oldest)
		drop_oldest(space);
	free(space);
}

struct error *address_space_map(struct address_space *space, const struct mapping *mapping,
				uint64_t time, uint64_t *last_serial, bool *replaced)
{
	size_t waiting = 0;

	/* A lookup that misses goes on to the later layouts, so all of them change. */
	for (struct map_version *version = space->oldest; version; version = version->next) {
		version->serial = ++*last_serial;
		waiting += version->mappings.count + 64;
	}
	*replaced = time > space->latest->since && map_version_conflicts(space->latest, mapping);
	if (!*replaced)
		return map_version_add(space->latest, mapping);

	/* With no room to keep both, neither the old code nor the new can be trusted there. */
	if (waiting > MAX_WAITING_MAPPINGS) {
		struct mapping unknown = *mapping;

		unknown.image = NULL;
		*replaced = false;
		return map_version_add(space->latest, &unknown);
	}
	space->latest->next = map_version_new(space->latest, ++*last_serial, time);
	space->latest = space->latest->next;
	return map_version_add(space->latest, mapping);
}

void address_space_settle(struct address_space *space, uint64_t time)
{
	while (space->oldest->next && space->oldest->next->since <= time)
		drop_oldest(space);
}
