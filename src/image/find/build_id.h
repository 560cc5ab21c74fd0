/* Recorders keep a build ID in 20 bytes: a longer one is cut, and old ones pad a shorter one. */
#pragma once

#include "base/util.h"

bool build_id_matches(struct bytes recorded, struct bytes actual);

/* Without the zeros that pad one of 8 or 16 bytes. Empty if it is all zeros. */
struct bytes build_id_unpadded(struct bytes recorded);

int build_id_compare(struct bytes a, struct bytes b);
