/*
 * A hash table of structs whose first member is the key. Keys are compared as bytes, so they hold
 * no padding, and their size is a multiple of four. Entries lie in an array, in the order they were
 * added; adding or removing one moves the others.
 */
#pragma once

#include "base/util.h"

struct table {
	size_t key_size, entry_size;
	void *entries;
	size_t count;
	uint32_t *slots; /* an entry's index plus one, or 0 */
	size_t slot_count;
};

#define TABLE(type, key)                                                                           \
	((struct table){ .key_size = sizeof(((type *)0)->key), .entry_size = sizeof(type) })

void *table_find(const struct table *table, const void *key);

/* Finds the entry, or adds one that is zeroed but for its key. */
void *table_get(struct table *table, const void *key) __attribute__((returns_nonnull));

/* The last entry takes the removed one's place. */
void table_remove(struct table *table, const void *key);

/* Leaves the table empty and ready for use. */
void table_free(struct table *table);

/* A 64-bit digest, to key a table by text. Equal digests do not prove equal text. */
uint64_t hash_bytes(const void *data, size_t size);

#define table_each(type, entry, table)                                                             \
	for (__typeof__(type) *(entry) = (table)->entries;                                         \
	     (entry) && (entry) < (__typeof__(type) *)(table)->entries + (table)->count;           \
	     (entry)++)
