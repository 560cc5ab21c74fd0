#include "demux/perf/metadata.h"

#include "etm/formatter.h"
#include "perf/format.h"

#define AUXTRACE_CORESIGHT 3
#define NEWEST_VERSION 2

#define MAGIC_ETM3 UINT64_C(0x3030303030303030)
#define MAGIC_ETM4 UINT64_C(0x4040404040404040)
#define MAGIC_ETE UINT64_C(0x5050505050505050)

/* Version 0 does not count each CPU's parameters. */
#define ETM3_PARAMETERS 4
#define ETM4_PARAMETERS 7

#define FIRST_ETE_DEVARCH 0x47705a13
#define TIMESTAMPS_VIRTUAL 1

/* ETMIDR's major architecture version is 2 for ETMv3, and 3 for PTM. */
#define ETMIDR_PTM 0x300

static uint32_t parameter(struct cursor *parameters)
{
	return (uint32_t)cursor_u64(parameters);
}

static void parse_etm3(struct cursor *parameters, struct source_record *unit)
{
	unit->arch = CORE_V7;
	unit->config = parameter(parameters);
	unit->trace_id = parameter(parameters) & TRACE_ID_MASK;
	unit->etmccer = parameter(parameters);
	unit->etmidr = parameter(parameters);
	unit->protocol = (unit->etmidr & ETMIDR_PTM) == ETMIDR_PTM ? PROTOCOL_PTM : PROTOCOL_ETM3;
}

static void parse_etm4(struct cursor *parameters, enum protocol protocol,
		       struct source_record *unit)
{
	unit->protocol = (uint8_t)protocol;
	unit->arch = CORE_AA64;
	unit->config = parameter(parameters);
	unit->trace_id = parameter(parameters) & TRACE_ID_MASK;
	unit->idr0 = parameter(parameters);
	unit->idr1 = parameter(parameters);
	unit->idr2 = parameter(parameters);
	unit->idr8 = parameter(parameters);
	parameter(parameters); /* TRCAUTHSTATUS */
	if (protocol == PROTOCOL_ETE)
		unit->devarch = parameter(parameters) ?: FIRST_ETE_DEVARCH;
	unit->virtual_time = cursor_u64(parameters) == TIMESTAMPS_VIRTUAL;
}

/* Parameters that are left out read as 0, and those that are not known are passed over. */
static bool parse_unit(struct cursor *cursor, uint64_t version, struct source_record *unit)
{
	uint64_t magic = cursor_u64(cursor), cpu = cursor_u64(cursor);
	uint64_t count = version	       ? cursor_u64(cursor)
			 : magic == MAGIC_ETM3 ? ETM3_PARAMETERS
					       : ETM4_PARAMETERS;
	size_t size = MIN(count, UINT16_MAX) * sizeof(uint64_t);
	struct cursor parameters = cursor_over(cursor_take(cursor, size), size);

	if (cursor->overrun || cpu > INT32_MAX)
		return false;
	*unit = (struct source_record){ .cpu = (int32_t)cpu, .queue = NONE };
	if (magic == MAGIC_ETM3)
		parse_etm3(&parameters, unit);
	else if (magic == MAGIC_ETM4 || magic == MAGIC_ETE)
		parse_etm4(&parameters, magic == MAGIC_ETE ? PROTOCOL_ETE : PROTOCOL_ETM4, unit);
	return true;
}

static struct error *refuse_other(uint32_t type)
{
	static const char *const names[] = {
		[1] = "Intel PT",    [2] = "Intel BTS",	    [4] = "Arm SPE",
		[5] = "s390 CPU-MF", [6] = "HiSilicon PTT", [7] = "PowerPC DTL",
	};

	if (type < ARRAY_SIZE(names) && names[type])
		return error_new("this is a recording of %s, not of CoreSight trace", names[type]);
	return error_new("this is a recording of AUX trace type %u, not of CoreSight trace", type);
}

struct error *metadata_parse(struct bytes body, struct etm_metadata *metadata)
{
	struct cursor cursor = cursor_in(body);
	uint32_t type = (uint32_t)cursor_u64(&cursor);
	uint64_t version = cursor_u64(&cursor);
	struct source_record unit;

	if (type != AUXTRACE_CORESIGHT)
		return refuse_other(type);
	if (version > NEWEST_VERSION)
		return error_new("CoreSight metadata version %" PRIu64 " needs a newer cs-pipe",
				 version);

	uint32_t count = cursor_u32(&cursor);

	metadata->has_hw_ids = version >= 2;
	metadata->pmu = cursor_u32(&cursor);
	metadata->snapshot = cursor_u64(&cursor);

	/* A record has room for some 600 CPUs. Any that it leaves out lose only their trace. */
	while (metadata->units.count < count && parse_unit(&cursor, version, &unit))
		vec_push(&metadata->units, unit);
	return metadata->units.count ? NULL : error_new("the CoreSight metadata describes no CPU");
}

void metadata_parse_clock(struct bytes body, struct clock_record *clock)
{
	struct cursor cursor = cursor_in(body);
	struct clock_record parsed;

	parsed.shift = cursor_u64(&cursor);
	parsed.multiplier = cursor_u64(&cursor);
	parsed.zero = cursor_u64(&cursor);
	if (cursor.overrun || parsed.shift >= 64)
		return;
	parsed.cycles = cursor_u64(&cursor);
	parsed.mask = cursor_u64(&cursor);

	bool usable = cursor_u8(&cursor) || cursor.overrun, wraps = cursor_u8(&cursor);

	if (!wraps)
		parsed.cycles = parsed.mask = 0;
	if (usable)
		*clock = parsed;
}
