/*
 * A hash table of structs whose first member is the key. Entries lie in an array, in the order they
 * were added; adding or removing one moves the others.
 *
 * TABLE: keys are compared as bytes, so they hold no padding; `key` arguments point at one.
 * STRING_TABLE: the first member is a `const char *`; `key` arguments are the string itself. The
 * table owns a copy of each key, which stays in place until its entry is removed.
 */
#pragma once

#include "base/util.h"

struct table {
	size_t key_size; /* 0 for strings */
	size_t entry_size;
	void *entries;
	size_t count;
	uint32_t *slots; /* an entry's index plus one, or 0 */
	size_t slot_count;
};

#define TABLE(type, key)                                                                           \
	((struct table){ .key_size = sizeof(((type *)0)->key), .entry_size = sizeof(type) })

#define STRING_TABLE(type) ((struct table){ .entry_size = sizeof(type) })

/* NULL if the key is not there. */
void *table_find(const struct table *table, const void *key);

/* Finds the entry, or adds one that is zeroed but for its key. */
void *table_get(struct table *table, const void *key) __attribute__((returns_nonnull));

/* The same, as an index into `entries`. */
size_t table_index(struct table *table, const void *key);

/* The last entry takes the removed one's place. */
void table_remove(struct table *table, const void *key);

/* Leaves the table empty and ready for use. */
void table_free(struct table *table);

/* A set of strings, in which equal ones are one pointer. A zeroed set is empty. */
struct names {
	struct table table;
};

/* The set's copy of `name`, valid until names_free(). */
const char *names_intern(struct names *names, const char *name) __attribute__((returns_nonnull));
void names_free(struct names *names);

/* A 64-bit digest. Equal digests do not prove equal bytes. */
uint64_t hash_bytes(const void *data, size_t size);

#define table_each(type, entry, table)                                                             \
	for (__typeof__(type) *(entry) = (table)->entries;                                         \
	     (entry) && (entry) < (__typeof__(type) *)(table)->entries + (table)->count;           \
	     (entry)++)
