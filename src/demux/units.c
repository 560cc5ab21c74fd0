#include "demux/units.h"

#include <fnmatch.h>

struct source_record unit_defaults(enum protocol protocol)
{
	static const struct source_record units[PROTOCOL_ITM + 1] = {
		/* Cortex-A7 */
		[PROTOCOL_ETM3] = { .arch = CORE_V7, .etmidr = 0x410cf250, .etmccer = 0x344008f2 },
		/* Cortex-A15 */
		[PROTOCOL_PTM] = { .arch = CORE_V7, .etmidr = 0x411cf312, .etmccer = 0x34c01ac2 },
		/* Cortex-A53 */
		[PROTOCOL_ETM4] = { .arch = CORE_AA64,
				    .idr0 = 0x28000ea1,
				    .idr1 = 0x4100f403,
				    .idr2 = 0x488 },
		[PROTOCOL_ETE] = { .arch = CORE_AA64,
				   .idr0 = 0x2801cea1,
				   .idr1 = 0x4100fff0,
				   .idr2 = 0x40001088,
				   .devarch = 0x47705a13 },
	};
	struct source_record unit = units[protocol];

	unit.protocol = (uint8_t)protocol;
	unit.cpu = unit.queue = NONE;
	return unit;
}

static bool matches(const char *pattern, const char *name)
{
	return fnmatch(pattern, name, FNM_CASEFOLD | FNM_EXTMATCH) == 0;
}

enum protocol unit_protocol(const char *name)
{
	static const char *const patterns[] = {
		[PROTOCOL_ETM3] = "ETM?(v)3?(.*)", [PROTOCOL_PTM] = "@(PTM|PFT)?(1)?(.*)",
		[PROTOCOL_ETM4] = "ETM?(v)4?(.*)", [PROTOCOL_ETE] = "ETE?([-.0-9]*)",
		[PROTOCOL_STM] = "STM*",	   [PROTOCOL_ITM] = "ITM*",
	};

	for (enum protocol protocol = PROTOCOL_ETM3; protocol < ARRAY_SIZE(patterns); protocol++)
		if (matches(patterns[protocol], name))
			return protocol;
	return PROTOCOL_UNKNOWN;
}

#define BOTH(a, b) (1 << PROTOCOL_##a | 1 << PROTOCOL_##b)
#define MEMBER(name) offsetof(struct source_record, name)

static const struct unit_register {
	const char *name;
	unsigned protocols;
	size_t member;
	unsigned id_shift; /* where the trace ID lies in it, if that is the member */
} registers[] = {
	{ "TRCCONFIGR", BOTH(ETM4, ETE), MEMBER(config), 0 },
	{ "TRCTRACEIDR", BOTH(ETM4, ETE), MEMBER(trace_id), 0 },
	{ "TRCIDR0", BOTH(ETM4, ETE), MEMBER(idr0), 0 },
	{ "TRCIDR1", BOTH(ETM4, ETE), MEMBER(idr1), 0 },
	{ "TRCIDR2", BOTH(ETM4, ETE), MEMBER(idr2), 0 },
	{ "TRCIDR8", BOTH(ETM4, ETE), MEMBER(idr8), 0 },
	{ "TRCDEVARCH", 1 << PROTOCOL_ETE, MEMBER(devarch), 0 },
	{ "ETMCR", BOTH(ETM3, PTM), MEMBER(config), 0 },
	{ "ETMTRACEIDR", BOTH(ETM3, PTM), MEMBER(trace_id), 0 },
	{ "ETMIDR", BOTH(ETM3, PTM), MEMBER(etmidr), 0 },
	{ "ETMCCER", BOTH(ETM3, PTM), MEMBER(etmccer), 0 },
	{ "STMTCSR", 1 << PROTOCOL_STM, MEMBER(trace_id), 16 },
	{ "ITMTCR", 1 << PROTOCOL_ITM, MEMBER(trace_id), 16 },
};

static const struct unit_register *find_register(const struct source_record *unit, const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
		if (registers[i].protocols >> unit->protocol & 1 &&
		    strcasecmp(registers[i].name, name) == 0)
			return &registers[i];
	return NULL;
}

bool unit_has_register(const struct source_record *unit, const char *name)
{
	return find_register(unit, name);
}

void unit_set_register(struct source_record *unit, const char *name, uint32_t value)
{
	const struct unit_register *found = find_register(unit, name);

	if (found && found->member == MEMBER(trace_id))
		unit->trace_id = value >> found->id_shift & TRACE_ID_MASK;
	else if (found)
		memcpy((char *)unit + found->member, &value, sizeof(value));
}

bool unit_set_core(struct source_record *unit, const char *name)
{
	/* The first match counts. Cores that OpenCSD knows are classed as it classes them. */
	static const struct {
		const char *pattern;
		uint8_t profile, arch;
	} cores[] = {
		{ "@(Cortex-A@(5|7|8|9|12|15|17)|ARMv7-A)", PROFILE_A, CORE_V7 },
		{ "@(Cortex-A@(32|34|35|53|57|72|73)|ARMv8?(.[0-2])-A)", PROFILE_A, CORE_V8 },
		{ "@(Cortex-A@(55|65|75|76|77)|ARMv8.3-A)", PROFILE_A, CORE_V8_3 },
		{ "@(Cortex-[AX][0-9]*|Neoverse*|ARMv[89]*-A|ARM-AA64?(-A))", PROFILE_A,
		  CORE_AA64 },
		{ "@(Cortex-R[4578]?(F)|ARMv7-R)", PROFILE_R, CORE_V7 },
		{ "@(Cortex-R52*|ARMv8?(.[0-2])-R)", PROFILE_R, CORE_V8 },
		{ "@(Cortex-R[0-9]*|ARMv[89]*-R|ARM-AA64-R)", PROFILE_R, CORE_AA64 },
		{ "@(Cortex-M[01347]?([+F])|ARMv[67]?(E)-M)", PROFILE_M, CORE_V7 },
		{ "@(Cortex-M[0-9]*|ARMv8*-M)", PROFILE_M, CORE_V8 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cores); i++) {
		if (matches(cores[i].pattern, name)) {
			unit->profile = cores[i].profile;
			unit->arch = cores[i].arch;
			return true;
		}
	}
	return false;
}
