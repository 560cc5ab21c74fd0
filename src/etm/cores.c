#include "etm/cores.h"

#include <fnmatch.h>

#define A_PROFILE_V9 "Cortex-A@(320|5[12]0|7[12][05])*|Cortex-X@([2-4]|925)|Neoverse-[NV][23]*"

/* The first match counts. Cores that OpenCSD knows are classed as it classes them. */
static const struct {
	const char *pattern;
	uint8_t profile, arch;
} classes[] = {
	{ "@(Cortex-A@(5|7|8|9|12|15|17)|ARMv7-A)", PROFILE_A, CORE_V7 },
	{ "@(Cortex-A@(32|34|35|53|57|72|73)|ARMv8?(.[0-2])-A)", PROFILE_A, CORE_V8 },
	{ "@(Cortex-A@(55|65|75|76|77)|ARMv8.3-A)", PROFILE_A, CORE_V8_3 },
	{ "@(Cortex-[AX][0-9]*|Neoverse*|ARMv[89]*-A|ARM-AA64?(-A))", PROFILE_A, CORE_AA64 },
	{ "@(Cortex-R[4578]?(F)|ARMv7-R)", PROFILE_R, CORE_V7 },
	{ "@(Cortex-R52*|ARMv8?(.[0-2])-R)", PROFILE_R, CORE_V8 },
	{ "@(Cortex-R[0-9]*|ARMv[89]*-R|ARM-AA64-R)", PROFILE_R, CORE_AA64 },
	{ "@(Cortex-M[01347]?([+F])|ARMv[67]?(E)-M)", PROFILE_M, CORE_V7 },
	{ "@(Cortex-M[0-9]*|ARMv8*-M)", PROFILE_M, CORE_V8 },
};

#define ETM3(idr, ccer)                                                                            \
	{                                                                                          \
		.protocol = PROTOCOL_ETM3, .etmidr = (idr), .etmccer = (ccer)                      \
	}
#define PTM(idr, ccer)                                                                             \
	{                                                                                          \
		.protocol = PROTOCOL_PTM, .etmidr = (idr), .etmccer = (ccer)                       \
	}
#define ETM4(r0, r1, r2, r8)                                                                       \
	{                                                                                          \
		.protocol = PROTOCOL_ETM4, .idr0 = (r0), .idr1 = (r1), .idr2 = (r2), .idr8 = (r8)  \
	}
#define ETE(r0, r2, arch)                                                                          \
	{                                                                                          \
		.protocol = PROTOCOL_ETE, .idr0 = (r0), .idr1 = 0x4100fff0, .idr2 = (r2),          \
		.devarch = (arch)                                                                  \
	}

/*
 * The first match of the wanted protocol counts. A row has the registers of the first core that it
 * names, as read from a chip. The others have a unit of the same design or generation, whose
 * registers differ, as far as is known, in nothing that decoding uses.
 */
static const struct {
	const char *pattern;
	struct source_record unit;
} units[] = {
	{ "@(Cortex-M7?(F)|ARMv7?(E)-M)", ETM4(0x080006e1, 0x4100f401, 4, 1) },
	{ "Cortex-M3", ETM3(0x4114f242, 0x00018800) },
	{ "@(Cortex-M@(4?(F)|23)|ARMv7?(E)-M)", ETM3(0x4114f250, 0x18541800) },
	{ "@(Cortex-M@(33*|35P)|ARMv8?(.0)-M)", ETM4(0x280006e1, 0x4100f421, 4, 0) },
	{ "@(Cortex-M@(55|52|85)|ARMv8.1-M)", ETM4(0x280006e1, 0x4100f454, 4, 0) },
	{ "Cortex-@(A7|A5|A8|R[45]?(F))", ETM3(0x410cf250, 0x344008f2) },
	{ "Cortex-A9", PTM(0x411cf301, 0x000008ea) },
	{ "Cortex-A@(15|12|17)", PTM(0x411cf312, 0x34c01ac2) },
	{ "@(Cortex-A@(55|65|7[5-8])*|Cortex-X1*|Neoverse-[NEV]1)",
	  ETM4(0x28000ea1, 0x4100f422, 0x20001088, 0) },
	{ "@(" A_PROFILE_V9 "|ARMv9*-A)", ETE(0x288006a1, 0xc0001088, 0x47715a13) },

	/* The common units: those of the Cortex-A53, A7 and A15, and a plain ETE. */
	{ "*", ETM4(0x28000ea1, 0x4100f403, 0x488, 0) },
	{ "*", ETM3(0x410cf250, 0x344008f2) },
	{ "*", PTM(0x411cf312, 0x34c01ac2) },
	{ "*", ETE(0x2801cea1, 0x40001088, 0x47705a13) },
};

static bool matches(const char *pattern, const char *name)
{
	return fnmatch(pattern, name, FNM_CASEFOLD | FNM_EXTMATCH) == 0;
}

bool core_classify(const char *name, struct source_record *unit)
{
	for (size_t i = 0; i < ARRAY_SIZE(classes); i++) {
		if (matches(classes[i].pattern, name)) {
			unit->profile = classes[i].profile;
			unit->arch = classes[i].arch;
			return true;
		}
	}
	return false;
}

bool core_unit(const char *name, enum protocol protocol, struct source_record *unit)
{
	*unit = (struct source_record){ .protocol = (uint8_t)protocol };
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if ((protocol == PROTOCOL_UNKNOWN || protocol == units[i].unit.protocol) &&
		    matches(units[i].pattern, name ?: "")) {
			*unit = units[i].unit;
			unit->arch = unit->protocol >= PROTOCOL_ETM4 ? CORE_AA64 : CORE_V7;
			break;
		}
	}
	unit->cpu = unit->queue = NONE;
	return !name || core_classify(name, unit);
}
