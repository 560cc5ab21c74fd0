/* The two engines on any trace: they must agree, and neither may crash. */
#include "scenario.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct scenario scenario;

	if (size < 2)
		return 0;
	scenario_init(&scenario, data[0], data[1]);
	if (!scenario_verify(&scenario, (struct bytes){ data + 2, size - 2 }))
		abort();
	return 0;
}
