/* The records that the kernel writes as processes run, and perf record's reading of them. */
#include "run.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
	PARENT_TID = FIRST_TID - 1,
	RECORD_NANOSECONDS = 50,
	TRBE_ALIGNMENT = 64,
	FIRST_SINK_ID = 0x5a1c0000,
	COMM_LENGTH = 15,
};

static struct queue *queue_of(struct machine *machine, const struct cpu *cpu)
{
	return &machine->queues[machine->options->per_thread
					? cpu->process - machine->processes.items
					: cpu - machine->cpus];
}

static struct sample next_sample(struct machine *machine, const struct cpu *cpu, size_t event)
{
	return (struct sample){
		.event = &machine->recording.events.items[event],
		.pid = cpu->process->tid,
		.tid = cpu->process->tid,
		.cpu = cpu->number,
		.time = machine->system.now += RECORD_NANOSECONDS,
	};
}

/* Processes that exist when recording starts are described up front; the others fork. */
static bool predates_recording(const struct machine *machine, const struct process *process)
{
	const struct run_options *options = machine->options;

	return options->per_thread ||
	       process->tid - FIRST_TID < machine->processes.count - options->repeat;
}

static void map_kernel(struct machine *machine, struct bytes *records)
{
	const struct segment *text = &machine->processes.items[0].program->images.items[0].segment;
	struct sample sample = { .event = &machine->recording.events.items[TRACKING_EVENT],
				 .pid = NO_ID };

	record_mmap(records, &sample,
		    &(struct mapping){ .path = "[kernel.kallsyms]_text",
				       .address = text->address + KERNEL_SLIDE,
				       .size = text->size,
				       .offset = text->address + KERNEL_SLIDE,
				       .protection = PROT_READ | PROT_EXEC,
				       .mode = PERF_RECORD_MISC_KERNEL,
				       .old_style = true });
}

void perf_begin(struct machine *machine)
{
	struct bytes records = { 0 };

	machine->recording.file = create_file(machine->options->name, ".data");
	machine->recording.pipe = create_file(machine->options->name, ".pipe");
	if (machine->options->bare)
		machine->bare = create_file(machine->options->name, ".trace");
	machine_write_header(machine);
	if (machine->options->kernel)
		map_kernel(machine, &records);
	for (size_t i = 0; i < machine->processes.count; i++) {
		const struct process *process = &machine->processes.items[i];
		struct sample sample = { .event = &machine->recording.events.items[TRACKING_EVENT],
					 .pid = process->tid,
					 .tid = process->tid };

		if (predates_recording(machine, process))
			record_comm(&records, &sample, "perf-exec", false);
	}
	recording_write(&machine->recording, &records);
	recording_mark(&machine->recording, RECORD_FINISHED_INIT);
	free(records.data);
}

void perf_exec(struct machine *machine, struct cpu *cpu)
{
	struct sample sample = next_sample(machine, cpu, TRACKING_EVENT);
	char name[COMM_LENGTH + 1];

	snprintf(name, sizeof(name), "%.*s", COMM_LENGTH,
		 basename(cpu->process->program->program->path));
	record_comm(&queue_of(machine, cpu)->ring, &sample, name, true);
}

void perf_mmap(struct machine *machine, struct cpu *cpu, const struct image *image)
{
	struct sample sample = next_sample(machine, cpu, TRACKING_EVENT);
	char *path = recorded_path(machine->options, image->binary);
	struct mapping mapping = {
		.path = path,
		.address =
			image->segment.address + process_slide(cpu->process, cpu->process->program),
		.size = image->segment.size,
		.offset = image->segment.offset,
		.protection = PROT_READ | PROT_EXEC,
		.mode = PERF_RECORD_MISC_USER,
	};

	if (machine->options->build_ids == BUILD_IDS_MMAP && image->binary->build_id.size)
		mapping.build_id = &image->binary->build_id;
	record_mmap(&queue_of(machine, cpu)->ring, &sample, &mapping);
	free(path);
}

/* ITRACE_START comes each time the event starts, and HW_ID once for each event on each CPU. */
static void announce_trace(struct machine *machine, struct cpu *cpu)
{
	const struct run_options *options = machine->options;
	struct process *process = cpu->process;
	struct bytes *ring = &queue_of(machine, cpu)->ring;
	uint32_t sink = FIRST_SINK_ID + (cpu->sink - machine->sinks);

	if (options->per_thread && !process->announced)
		process->announced = allocate(machine->cpu_count, sizeof(bool));
	bool *announced =
		options->per_thread ? &process->announced[cpu - machine->cpus] : &cpu->announced;
	struct sample sample = next_sample(machine, cpu, TRACE_EVENT);
	record_itrace_start(ring, &sample);
	if (options->version >= 2 && !*announced)
		record_hw_id(ring, &sample, cpu->trace_id, options->sinks > 1 ? &sink : NULL);
	*announced = true;
}

/* Appends the sink's bytes to the CPU's queue, under one AUX record. */
static void drain_sink(struct machine *machine, struct cpu *cpu)
{
	struct queue *queue = queue_of(machine, cpu);
	struct bytes *buffer = &cpu->sink->buffer;
	struct sample sample = next_sample(machine, cpu, TRACE_EVENT);

	record_aux(machine->options->late_aux ? &queue->next_late_ring : &queue->ring, &sample,
		   queue->offset + queue->trace.size, buffer->size,
		   machine->options->raw ? AUX_FLAG_RAW : 0);
	put_bytes(&queue->trace, buffer->data, buffer->size);
	if (machine->bare)
		fwrite(buffer->data, 1, buffer->size, machine->bare);
	buffer->size = 0;
}

/* TRBE starts at an aligned address. The driver skips to it, under an AUX record of its own. */
static void pad_queue(struct machine *machine, struct cpu *cpu)
{
	const struct queue *queue = queue_of(machine, cpu);
	size_t padding = padding_to(queue->offset + queue->trace.size, TRBE_ALIGNMENT);

	if (!padding)
		return;
	put_fill(&cpu->sink->buffer, IGNORE_PACKET, padding);
	drain_sink(machine, cpu);
}

void perf_switch_in(struct machine *machine, struct cpu *cpu)
{
	struct sample sample = next_sample(machine, cpu, TRACKING_EVENT);
	struct bytes *ring = &queue_of(machine, cpu)->ring;

	if (!cpu->process->has_run && !predates_recording(machine, cpu->process)) {
		record_task(ring, &sample, PERF_RECORD_FORK, PARENT_TID, PARENT_TID);
		sample = next_sample(machine, cpu, TRACKING_EVENT);
	}
	if (!machine->options->per_thread)
		record_switch(ring, &sample, 0);
	announce_trace(machine, cpu);
	if (machine->options->raw)
		pad_queue(machine, cpu);
	cpu->sink->users++;
	tracer_enable(&cpu->tracer, cpu->process->tid);
}

void perf_collect(struct machine *machine, struct cpu *cpu)
{
	const struct bytes *packets = &cpu->tracer.encoder.out;
	struct sink *sink = cpu->sink;

	if (machine->options->raw)
		put_bytes(&sink->buffer, packets->data, packets->size);
	else
		frames_put(&sink->formatter, &sink->buffer, cpu->trace_id, packets);
	tracer_clear_output(&cpu->tracer);
}

void perf_switch_out(struct machine *machine, struct cpu *cpu)
{
	struct bytes *ring = &queue_of(machine, cpu)->ring;

	/* A shared sink is stopped by its last user, whose queue gets every CPU's trace. */
	if (--cpu->sink->users == 0) {
		frames_flush(&cpu->sink->formatter, &cpu->sink->buffer);
		drain_sink(machine, cpu);
	}
	struct sample sample = next_sample(machine, cpu, TRACKING_EVENT);
	if (cpu->process->program == cpu->process->end_program)
		record_task(ring, &sample, PERF_RECORD_EXIT, PARENT_TID, PARENT_TID);
	else if (!machine->options->per_thread)
		record_switch(ring, &sample, PERF_RECORD_MISC_SWITCH_OUT);
}

static void read_trace(struct machine *machine, struct queue *queue)
{
	struct auxtrace header = {
		.offset = queue->offset,
		.reference = ++machine->references,
		.queue = queue - machine->queues,
		.tid = queue->tid,
		.cpu = queue->cpu,
	};

	recording_write_trace(&machine->recording, &header, queue->trace.data, queue->trace.size);
	queue->offset += queue->trace.size;
	free(queue->trace.data);
	queue->trace = (struct bytes){ 0 };
}

static void read_queues(struct machine *machine, uint32_t held_cpu)
{
	for (size_t i = 0; i < machine->queue_count; i++) {
		struct queue *queue = &machine->queues[i];
		bool held = held_cpu != NO_ID &&
			    (machine->options->per_thread ? i : queue->cpu) == held_cpu;

		recording_write_ring(&machine->recording, &queue->late_ring);
		recording_write_ring(&machine->recording, &queue->ring);
		put_bytes(&queue->late_ring, queue->next_late_ring.data,
			  queue->next_late_ring.size);
		queue->next_late_ring.size = 0;
		if (queue->trace.size && !held)
			read_trace(machine, queue);
	}
	recording_mark(&machine->recording, RECORD_FINISHED_ROUND);
}

void perf_round(struct machine *machine)
{
	read_queues(machine, machine->options->held_cpu);
}

void perf_end(struct machine *machine)
{
	read_queues(machine, NO_ID);
	if (machine->options->late_aux)
		read_queues(machine, NO_ID);
	recording_end(&machine->recording);
	close_file(machine->recording.file);
	close_file(machine->recording.pipe);
	if (machine->bare)
		close_file(machine->bare);
}
