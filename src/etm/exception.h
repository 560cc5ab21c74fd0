#pragma once

#include "etm/config.h"
#include "stream/flow.h"

/* In place of a return address, for an M-profile exception that follows another at once. */
#define TAIL_CHAIN_ADDRESS UINT64_C(0xfffffffe)

/* ETMv4 has one number for SVC, HVC and SMC; the caller knows whether it can have been SVC. */
enum exception_class exception_class_of(const struct source_record *source, unsigned number,
					bool may_be_svc);
