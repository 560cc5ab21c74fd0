/* The files and directories that the user named. */
#pragma once

#include "image/image_cache.h"

typedef VEC(struct map_record) map_vec;

/* Fails unless each is there and of the right sort. */
struct error *given_check(const struct finding_options *options);

/* Adds the maps of --image FILE[@ADDRESS]. The caller frees the path of each. */
struct error *given_image(const char *argument, map_vec *maps);
