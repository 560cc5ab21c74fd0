/* Trace units as people describe them, in a snapshot's files or on the command line. */
#pragma once

#include "stream/record.h"

#define TRACE_ID_MASK 0x7f

/* A common unit of the protocol with every option off, on no CPU and with no trace ID. */
struct source_record unit_defaults(enum protocol protocol);

/* From a name such as ETM4.2, PFT1.1 or ete. PROTOCOL_UNKNOWN if it names none. */
enum protocol unit_protocol(const char *name);

/* Whether the unit's protocol has a register of this name that matters to decoding. */
bool unit_has_register(const struct source_record *unit, const char *name);

/* Ignores any other register. */
void unit_set_register(struct source_record *unit, const char *name, uint32_t value);

/* From a name such as Cortex-A53, Neoverse-N1, ARMv8.1-M or ARM-AA64. False if it is none. */
bool unit_set_core(struct source_record *unit, const char *name);
