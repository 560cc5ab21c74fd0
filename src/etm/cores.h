/* What Arm's cores are, and what the ID registers of their trace units hold. */
#pragma once

#include "stream/record.h"

/*
 * Names are like Cortex-M7, Neoverse-N1, ARMv8.1-M or ARM-AA64, in any case. The unit of a core
 * comes with every option off, on no CPU and with no trace ID.
 *
 * With PROTOCOL_UNKNOWN the core implies the protocol. Without a name (NULL), or with a protocol
 * that the core does not have, the registers are those of a common unit of the protocol, which by
 * default is ETMv4. Returns false if the name is no core's.
 */
bool core_unit(const char *name, enum protocol protocol, struct source_record *unit);

/* Sets only `profile` and `arch`, for a unit whose registers are known. */
bool core_classify(const char *name, struct source_record *unit);
