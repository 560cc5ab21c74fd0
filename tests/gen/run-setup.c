/* Builds the machine and its processes, and describes them in the recording's header. */
#include "run.h"

#include <stdlib.h>
#include <string.h>

#define START_TIME UINT64_C(1000000000000)

/* Perf's clock reads CLOCK_ZERO when the 100 MHz counter reads 0. */
#define CLOCK_ZERO UINT64_C(7000000000)
enum {
	NANOSECONDS_PER_TICK = 10,
	CLOCK_SHIFT = 21
};

static char *resolved(const char *path)
{
	char *absolute = realpath(path, NULL);

	if (!absolute)
		die("%s: %m", path);
	return absolute;
}

char *recorded_path(const struct run_options *options, const struct binary *binary)
{
	char *path = resolved(binary->path);

	if (!options->symfs)
		return path;
	char *root = resolved(options->symfs);
	size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
	if (!starts_with(path, root) || path[length] != '/')
		die("%s is outside %s", path, root);
	memmove(path, path + length, strlen(path + length) + 1);
	free(root);
	return path;
}

static struct trace_system make_system(const struct run_options *options)
{
	struct trace_options trace = options->trace;

	/* In a PID namespace the driver traces no IDs, though the metadata says that it does. */
	if (options->container)
		trace.context_id = trace.vmid = false;
	return (struct trace_system){
		.options = trace,
		.timestamps = options->timestamps,
		.sync_period = options->sync_period,
		.counter_start = options->unrelated_clock ? 0x123456789abc
							  : -(CLOCK_ZERO / NANOSECONDS_PER_TICK),
		.nanoseconds_per_tick = options->unrelated_clock ? 17 : NANOSECONDS_PER_TICK,
		.now = START_TIME,
		.random = options->seed,
	};
}

static struct unit make_unit(const struct run_options *options, uint32_t cpu)
{
	struct unit unit =
		unit_make(cpu, options->ete ? PROTOCOL_ETE : PROTOCOL_ETM4, &options->trace);

	unit.ts_source = !options->unrelated_clock;
	return unit;
}

static void add_cpus(struct machine *machine)
{
	const struct run_options *options = machine->options;

	machine->cpu_count = options->cpus.count;
	machine->cpus = allocate(machine->cpu_count, sizeof(struct cpu));
	machine->sinks = allocate(options->sinks, sizeof(struct sink));
	for (size_t i = 0; i < machine->cpu_count; i++) {
		struct unit unit = make_unit(options, options->cpus.items[i]);
		struct sink *sink = &machine->sinks[i * options->sinks / machine->cpu_count];

		machine->cpus[i] = (struct cpu){
			.number = unit.cpu,
			.trace_id =
				options->version >= 2 ? ++sink->ids_given : unit.traceidr & 0x7f,
			.tracer = { .system = &machine->system, .encoder = unit_encoder(&unit) },
			.sink = sink,
		};
	}
}

static uint64_t slide_for(const struct capture *program, size_t copy)
{
	/* 32-bit programs have room for only so many places. */
	return program->program->is_64bit ? copy * 0x1010000 : copy % 256 * 0x110000;
}

static void add_processes(struct machine *machine, const struct capture *programs)
{
	const struct run_options *options = machine->options;
	size_t originals = options->chain ? 1 : options->commands.count;

	for (size_t i = 0; i < originals + options->repeat; i++) {
		const struct capture *first = &programs[i % originals];
		struct process *process = list_add(&machine->processes);

		process->tid = FIRST_TID + i;
		process->program = process->first_program = first;
		process->end_program = first + (options->chain ? options->commands.count : 1);
		process->is_kernel_thread = options->kernel && first == programs;
		process->until_strobe = options->strobe_on;
		if (options->relocate && i >= originals)
			process->slide = slide_for(first, i - originals + 1);
	}
}

static void add_queues(struct machine *machine)
{
	bool per_thread = machine->options->per_thread;

	machine->queue_count = per_thread ? machine->processes.count : machine->cpu_count;
	machine->queues = allocate(machine->queue_count, sizeof(struct queue));
	for (size_t i = 0; i < machine->queue_count; i++) {
		machine->queues[i].cpu = per_thread ? NO_ID : machine->cpus[i].number;
		machine->queues[i].tid = per_thread ? machine->processes.items[i].tid : NO_ID;
	}
}

static void add_build_id_table(struct machine *machine, const struct capture *programs)
{
	struct bytes *table = &machine->recording.features[FEATURE_BUILD_ID], entry = { 0 };

	for (size_t i = 0; i < machine->options->commands.count; i++) {
		for (size_t j = 0; j < programs[i].images.count; j++) {
			const struct binary *binary = programs[i].images.items[j].binary;
			char *path = recorded_path(machine->options, binary);
			struct mapping mapping = { .path = path,
						   .mode = PERF_RECORD_MISC_USER,
						   .build_id = &binary->build_id };

			entry.size = 0;
			record_build_id(&entry, 0, &mapping);
			if (binary->build_id.size &&
			    !(table->size &&
			      memmem(table->data, table->size, entry.data, entry.size)))
				put_bytes(table, entry.data, entry.size);
			free(path);
		}
	}
	free(entry.data);
}

static uint64_t sample_type_for(const struct run_options *options)
{
	uint64_t type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_IDENTIFIER;

	if (!options->per_thread || options->trace.timestamps)
		type |= PERF_SAMPLE_TIME;
	/* Per thread, perf began to sample the CPU for the HW_ID records of version 2. */
	if (!options->per_thread || options->version >= 2)
		type |= PERF_SAMPLE_CPU;
	return type;
}

void machine_init(struct machine *machine, const struct run_options *options,
		  const struct capture *programs)
{
	struct recording *recording = &machine->recording;

	*machine = (struct machine){ .options = options, .system = make_system(options) };
	add_cpus(machine);
	add_processes(machine, programs);
	add_queues(machine);

	recording_init(recording);
	recording->user_only = !options->kernel;
	recording_add_trace_events(recording, trace_event_config(&options->trace),
				   sample_type_for(options));
	recording_set_cpu_count(recording, options->cpus.items[options->cpus.count - 1] + 1);
	if (options->build_ids == BUILD_IDS_TABLE)
		add_build_id_table(machine, programs);
}

void machine_write_header(struct machine *machine)
{
	const struct run_options *options = machine->options;
	struct metadata metadata = { .auxtrace_type = AUXTRACE_TYPE_CS_ETM,
				     .version = options->version };
	struct time_conv conv = {
		.shift = CLOCK_SHIFT,
		.mult = NANOSECONDS_PER_TICK << CLOCK_SHIFT,
		.zero = CLOCK_ZERO,
		.mask = BIT(56) - 1,
		.has_zero = true,
		.short_counter = true,
	};
	struct bytes records = { 0 };

	for (size_t i = 0; i < options->cpus.count; i++)
		*list_add(&metadata.units) = make_unit(options, options->cpus.items[i]);
	recording_begin(&machine->recording);
	record_time_conv(&records, &conv);
	record_auxtrace_info(&records, &metadata);
	recording_write(&machine->recording, &records);
	free(records.data);
	free(metadata.units.items);
}
