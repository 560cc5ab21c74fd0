/* vec_each(), for members of const structs too. */
#pragma once

#include "base/vec.h"

#undef vec_each
#define vec_each(item, vec)                                                                        \
	for (__typeof__(*(vec)->items) *(item) = (vec)->items;                                     \
	     (item) && (item) < (vec)->items + (vec)->count; (item)++)
