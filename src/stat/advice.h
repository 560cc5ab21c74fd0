/* What the counts mean, and what to do about it. */
#pragma once

#include "stat/stat.h"

extern const char *const gap_meanings[GAP_COUNT];

/* Gaps and bytes, without what cs-filter removed. */
uint64_t tally_gaps(const struct tally *tally);
uint64_t tally_lost(const struct tally *tally);

/* From 0 to 1; negative before cs-decode, and with no instruction trace. */
double statistics_decoded_share(const struct statistics *statistics);
double source_decoded_share(const struct statistics *statistics, const struct source_stat *source);

/* What is wrong with an image and what to do about it, which the caller frees; or NULL. */
char *image_advice(const struct statistics *statistics, const struct image_stat *image);

/* Why there are no instructions, which the caller frees; NULL if there are some. */
char *statistics_verdict(const struct statistics *statistics);
