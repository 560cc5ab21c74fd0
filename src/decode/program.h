/* Private to the history: the life of a program and its chain of layouts. */
#pragma once

#include "decode/history.h"

/* With one reference, and a copy of the parent's latest mappings if there is one. */
struct program *program_new(uint64_t serial, const struct program *parent);
struct program *program_retain(struct program *program);
void program_release(struct program *program);

/* Starts a new layout if the mapping replaces code, and says so. */
struct error *program_map(struct program *program, const struct mapping *mapping, uint64_t time,
			  uint64_t *last_serial, bool *replaced);
void program_settle(struct program *program, uint64_t time);
