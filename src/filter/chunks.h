/* Filters undecoded trace by CPU. A chunk that is removed stays as an empty one, with a gap. */
#pragma once

#include "filter/criteria.h"

/* Takes every frame of the stream; `catalog` keeps its sources. */
struct error *filter_chunks(const struct criteria *criteria, struct catalog *catalog,
			    const struct frame *frame, const struct record *record,
			    struct output *out);
