#pragma once

#include "stream/record.h"

/*
 * Tells the user why an image gave no code and how to supply it, naming the share of the trace
 * (0 to 1) that was lost in it. The caller frees the text:
 *
 *   /usr/lib/libfoo.so (build ID 3f9a): not found, 12% of the trace not decoded; try --symfs DIR
 */
char *image_diagnosis(const struct image_record *image, double lost_share);
