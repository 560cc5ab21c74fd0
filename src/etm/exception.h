/* Sorts the exception numbers of each protocol and profile into classes. */
#pragma once

#include "etm/config.h"
#include "stream/flow.h"

/* ETMv4 has one number for SVC, HVC and SMC; the caller knows whether it can have been SVC. */
enum exception_class exception_class_of(const struct source_record *source, unsigned number,
					bool may_be_svc);
