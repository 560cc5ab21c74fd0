/* Trace units as people describe them, in a snapshot's files or on the command line. */
#pragma once

#include "stream/record.h"

/* From a name such as ETM4.2, PFT1.1 or ete. PROTOCOL_UNKNOWN if it names none. */
enum protocol unit_protocol(const char *name);

/* Whether the unit's protocol has a register of this name that matters to decoding. */
bool unit_has_register(const struct source_record *unit, const char *name);

/* Ignores any other register. */
void unit_set_register(struct source_record *unit, const char *name, uint32_t value);
