#include "base/table.h"

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}

uint64_t hash_bytes(const void *data, size_t size)
{
	const uint8_t *at = data;
	uint64_t hash = size;

	for (; size >= 8; at += 8, size -= 8)
		hash = mix(hash, load64(at));
	if (size >= 4) {
		hash = mix(hash, load32(at));
		at += 4;
		size -= 4;
	}
	while (size--)
		hash = mix(hash, *at++);
	return mix(hash, 0);
}

static void *entry_at(const struct table *table, size_t index)
{
	return (char *)table->entries + index * table->entry_size;
}

/* An entry's key, in the form that callers pass. */
static const void *key_at(const struct table *table, size_t index)
{
	const void *entry = entry_at(table, index);

	return table->key_size ? entry : *(const char *const *)entry;
}

/* Most keys are one or two words, which are worth handling without a loop or a call. */
static inline size_t home_of(const struct table *table, const void *key)
{
	size_t size = table->key_size;
	uint64_t hash = size == 8   ? mix(mix(8, load64(key)), 0)
			: size == 4 ? mix(mix(4, load32(key)), 0)
			: size == 16
				? mix(mix(mix(16, load64(key)), load64((const char *)key + 8)), 0)
				: hash_bytes(key, size ?: strlen(key));

	return hash & (table->slot_count - 1);
}

static inline bool same_key(const struct table *table, const void *a, const void *b)
{
	switch (table->key_size) {
	case 0:
		return strcmp(a, b) == 0;
	case 4:
		return memcmp(a, b, 4) == 0;
	case 8:
		return memcmp(a, b, 8) == 0;
	case 16:
		return memcmp(a, b, 16) == 0;
	default:
		return memcmp(a, b, table->key_size) == 0;
	}
}

/* The slot that holds the key, or the empty one where it belongs. */
static uint32_t *slot_of(const struct table *table, const void *key)
{
	size_t at = home_of(table, key);

	while (table->slots[at] && !same_key(table, key_at(table, table->slots[at] - 1), key))
		at = (at + 1) & (table->slot_count - 1);
	return &table->slots[at];
}

static void grow(struct table *table)
{
	table->slot_count = MAX(table->slot_count * 2, 8);
	table->entries = xrealloc(table->entries, table->slot_count / 2, table->entry_size);
	table->slots = xrealloc(table->slots, table->slot_count, sizeof(*table->slots));
	memset(table->slots, 0, table->slot_count * sizeof(*table->slots));
	for (size_t i = 0; i < table->count; i++)
		*slot_of(table, key_at(table, i)) = (uint32_t)i + 1;
}

void *table_find(const struct table *table, const void *key)
{
	uint32_t slot = table->count ? *slot_of(table, key) : 0;

	return slot ? entry_at(table, slot - 1) : NULL;
}

void *table_get(struct table *table, const void *key)
{
	if (table->count == table->slot_count / 2) {
		void *found = table_find(table, key);

		if (found)
			return found;
		grow(table);
	}

	uint32_t *slot = slot_of(table, key);

	if (!*slot) {
		void *entry = entry_at(table, table->count);

		memset(entry, 0, table->entry_size);
		if (table->key_size)
			memcpy(entry, key, table->key_size);
		else
			*(char **)entry = xstrdup(key);
		*slot = (uint32_t)++table->count;
	}
	return entry_at(table, *slot - 1);
}

size_t table_index(struct table *table, const void *key)
{
	const char *entry = table_get(table, key);

	return (size_t)(entry - (const char *)table->entries) / table->entry_size;
}

/* Empties a slot, and moves up the entries that had probed past it. */
static void vacate(struct table *table, size_t hole)
{
	size_t mask = table->slot_count - 1;

	for (size_t at = (hole + 1) & mask; table->slots[at]; at = (at + 1) & mask) {
		size_t home = home_of(table, key_at(table, table->slots[at] - 1));

		if (((at - home) & mask) >= ((at - hole) & mask)) {
			table->slots[hole] = table->slots[at];
			hole = at;
		}
	}
	table->slots[hole] = 0;
}

void table_remove(struct table *table, const void *key)
{
	uint32_t *slot = table->count ? slot_of(table, key) : NULL;

	if (!slot || !*slot)
		return;

	uint32_t number = *slot;

	vacate(table, (size_t)(slot - table->slots));
	if (!table->key_size)
		free((void *)key_at(table, number - 1));
	if (number != table->count--) {
		*slot_of(table, key_at(table, table->count)) = number;
		memcpy(entry_at(table, number - 1), entry_at(table, table->count),
		       table->entry_size);
	}
}

void table_free(struct table *table)
{
	for (size_t i = 0; !table->key_size && i < table->count; i++)
		free((void *)key_at(table, i));
	free(table->entries);
	free(table->slots);
	*table = (struct table){ .key_size = table->key_size, .entry_size = table->entry_size };
}

const char *names_intern(struct names *names, const char *name)
{
	names->table.entry_size = sizeof(name);
	return *(const char **)table_get(&names->table, name);
}

void names_free(struct names *names)
{
	table_free(&names->table);
}
