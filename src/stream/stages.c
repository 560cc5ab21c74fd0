#include "stream/stages.h"

#include <stddef.h>

const char *const stage_words[] = { "demux", "order",  "decode", "symbolize", "lines",
				    "pack",  "filter", "split",	 "profile",   NULL };
