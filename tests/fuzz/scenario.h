/* Made-up code and a trace unit, for decoding arbitrary bytes with both engines. */
#pragma once

#include "stream/record.h"

/* Two adjacent images start here, of SCENARIO_CODE_SIZE bytes each. */
#define SCENARIO_ADDRESS 0x1000
#define SCENARIO_CODE_SIZE 512

struct scenario {
	struct source_record source;
	uint16_t piece_size;
	uint32_t max_blocks;
};

/* The bits of the two bytes choose the configuration, and how the work is cut. */
void scenario_init(struct scenario *scenario, uint8_t unit, uint8_t cutting);

/* Whether --engine=verify passes. */
bool scenario_verify(const struct scenario *scenario, struct bytes trace);
