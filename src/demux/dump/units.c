#include "demux/dump/units.h"

#include <fnmatch.h>

#include "etm/formatter.h"

enum protocol unit_protocol(const char *name)
{
	static const char *const patterns[] = {
		[PROTOCOL_ETM3] = "ETM?(v)3?(.*)", [PROTOCOL_PTM] = "@(PTM|PFT)?(1)?(.*)",
		[PROTOCOL_ETM4] = "ETM?(v)4?(.*)", [PROTOCOL_ETE] = "ETE?([-.0-9]*)",
		[PROTOCOL_STM] = "STM*",	   [PROTOCOL_ITM] = "ITM*",
	};

	for (enum protocol protocol = PROTOCOL_ETM3; protocol < ARRAY_SIZE(patterns); protocol++)
		if (fnmatch(patterns[protocol], name, FNM_CASEFOLD | FNM_EXTMATCH) == 0)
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
