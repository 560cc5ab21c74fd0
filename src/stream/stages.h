#pragma once

/* The names of the STAGE_* bits, lowest first, up to a NULL. */
extern const char *const stage_words[];
