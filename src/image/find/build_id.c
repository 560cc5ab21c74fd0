#include "image/find/build_id.h"

#define RECORDED_SIZE 20

static bool is_zero_from(struct bytes id, size_t start)
{
	for (size_t i = start; i < id.size; i++)
		if (id.data[i])
			return false;
	return true;
}

bool build_id_matches(struct bytes recorded, struct bytes actual)
{
	size_t common = MIN(recorded.size, actual.size);

	if (!common || (recorded.size != actual.size && recorded.size != RECORDED_SIZE))
		return false;
	return memcmp(recorded.data, actual.data, common) == 0 && is_zero_from(recorded, common);
}

struct bytes build_id_unpadded(struct bytes recorded)
{
	if (is_zero_from(recorded, 0))
		return (struct bytes){ 0 };
	for (size_t size = 8; recorded.size == RECORDED_SIZE && size < RECORDED_SIZE; size += 8)
		if (is_zero_from(recorded, size))
			return (struct bytes){ recorded.data, size };
	return recorded;
}

int build_id_compare(struct bytes a, struct bytes b)
{
	return COMPARE(a.size, b.size) ?: a.size ? memcmp(a.data, b.data, a.size) : 0;
}
