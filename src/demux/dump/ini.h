/* An .ini file, in memory. Names of sections and keys are compared without regard to case. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct ini_entry {
	char *key, *value;
	size_t line;
};

struct ini_section {
	char *name;
	VEC(struct ini_entry) entries;
};

/* Sections are in the file's order, and several may have one name. */
struct ini {
	char *name;
	VEC(struct ini_section) sections;
};

/* Takes over the descriptor. Free the result after a failure too. */
struct error *ini_load(struct ini *ini, int fd, const char *name);
void ini_unload(struct ini *ini);

/* The first of that name, or else an empty one. */
const struct ini_section *ini_section(const struct ini *ini, const char *name);

/* NULL if the key is absent or has no value. */
const char *ini_value(const struct ini_section *section, const char *key);

/* Leaves `value` alone if the key is absent. */
struct error *ini_number(const struct ini *ini, const struct ini_section *section, const char *key,
			 uint64_t *value);

/* Takes the next of a value's comma-separated items, for the caller to free; NULL at the end. */
char *ini_next_item(const char **list);
