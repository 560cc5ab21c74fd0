/* Private to the history: the life of a program and its chain of layouts. */
#pragma once

#include "machine/machine.h"

/* With one reference, and a copy of the parent's latest mappings if there is one. */
struct address_space *address_space_new(uint64_t serial, const struct address_space *parent);
struct address_space *address_space_retain(struct address_space *space);
void address_space_release(struct address_space *space);

/* Starts a new layout if the mapping replaces code, and says so. */
struct error *address_space_map(struct address_space *space, const struct mapping *mapping,
				uint64_t time, uint64_t *last_serial, bool *replaced);
void address_space_settle(struct address_space *space, uint64_t time);
