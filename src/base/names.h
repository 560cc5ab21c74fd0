/* Names that outlive their streams. Equal ones are one pointer, and so can be a table's key. */
#pragma once

/* A zeroed set is empty. */
struct names {
	void *tree;
};

const char *names_intern(struct names *names, const char *name) __attribute__((returns_nonnull));
void names_free(struct names *names);
