#include "metadata.h"

#include "records.h"

static uint64_t configr_for(const struct trace_options *options)
{
	return options->broadcast * BIT(3) | options->cycles * BIT(4) |
	       options->context_id * BIT(6) | options->vmid * (BIT(7) | BIT(15)) |
	       options->timestamps * BIT(11) | options->return_stack * BIT(12);
}

uint64_t trace_event_config(const struct trace_options *options)
{
	return options->broadcast * BIT(8) | options->cycles * BIT(12) |
	       options->context_id * BIT(14) | options->vmid * BIT(15) |
	       options->timestamps * BIT(28) | options->return_stack * BIT(29);
}

static bool is_version3(enum protocol protocol)
{
	return protocol == PROTOCOL_ETM3 || protocol == PROTOCOL_PTM;
}

struct unit unit_make(uint32_t cpu, enum protocol protocol, const struct trace_options *options)
{
	bool ete = protocol == PROTOCOL_ETE, ptm = protocol == PROTOCOL_PTM;
	uint64_t magic_byte = is_version3(protocol) ? 0x30 : ete ? 0x50 : 0x40;

	return (struct unit){
		.cpu = cpu,
		.protocol = protocol,
		.magic = magic_byte * 0x0101010101010101,
		.configr = configr_for(options),
		.traceidr = 0x10 + 2 * (uint64_t)cpu,
		.idr0 = ete ? 0x2801cea1 : 0x28000ea1,
		/* ETMv4.3 is the first with the Ignore packet. */
		.idr1 = ete ? 0x4100fff0 : 0x4100f430,
		.idr2 = ete ? 0x40001088 : 0x20001088,
		.authstatus = 0xcc,
		.devarch = 0x47705a13,
		.ts_source = 1,
		/* The event's bits are ETMCR's, but for the two that give the context ID's size. */
		.etmcr = trace_event_config(options) | options->context_id * BIT(15),
		.etmccer = ptm ? 0x34c01ac2 : 0x344008f2,
		.etmidr = ptm ? 0x411cf312 : 0x410cf250,
		.parameter_count = -1,
	};
}

struct encoder unit_encoder(const struct unit *unit)
{
	return (struct encoder){
		.context_id_bytes = unit->idr2 >> 5 & 31,
		.vmid_bytes = unit->idr2 >> 10 & 31,
		.cycles_commit = !(unit->idr0 & BIT(29)),
	};
}

enum {
	MAX_PARAMETERS = 9
};

static size_t list_parameters(const struct unit *unit, uint64_t version, uint64_t *list)
{
	size_t count = 0;

	list[count++] = is_version3(unit->protocol) ? unit->etmcr : unit->configr;
	list[count++] = unit->traceidr;
	if (is_version3(unit->protocol)) {
		list[count++] = unit->etmccer;
		list[count++] = unit->etmidr;
		return count;
	}
	list[count++] = unit->idr0;
	list[count++] = unit->idr1;
	list[count++] = unit->idr2;
	list[count++] = unit->idr8;
	list[count++] = unit->authstatus;
	if (unit->protocol == PROTOCOL_ETE)
		list[count++] = unit->devarch;
	list[count] = unit->ts_source;
	return count + (version >= 2);
}

static void put_unit(struct bytes *out, const struct unit *unit, uint64_t version)
{
	uint64_t parameters[MAX_PARAMETERS] = { 0 };
	size_t count = list_parameters(unit, version, parameters);

	if (unit->parameter_count >= 0)
		count = unit->parameter_count;
	put_u64(out, unit->magic);
	put_u64(out, unit->cpu);
	if (version >= 1)
		put_u64(out, count);
	for (size_t i = 0; i < count; i++)
		put_u64(out, i < MAX_PARAMETERS ? parameters[i] : 0);
}

void record_auxtrace_info(struct bytes *out, const struct metadata *metadata)
{
	size_t start = record_begin(out, RECORD_AUXTRACE_INFO, 0);

	put_u64(out, metadata->auxtrace_type);
	put_u64(out, metadata->version);
	put_u32(out, metadata->units.count);
	put_u32(out, CS_ETM_PMU_TYPE);
	put_u64(out, metadata->snapshot);
	for (size_t i = 0; i < metadata->units.count; i++)
		put_unit(out, &metadata->units.items[i], metadata->version);
	record_end(out, start, NULL);
}
