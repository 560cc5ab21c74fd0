/* Gives processes time slices on random CPUs. The CPUs take short turns, under one clock. */
#include "run.h"

#include <stdlib.h>

enum {
	SLICES_PER_ROUND = 4,
	/* Past this a sink takes no new user, so that it stops and is drained. */
	SINK_WATERMARK = 8192,
};

struct scheduler {
	struct machine *machine;
	LIST(struct process *) live;
	size_t admitted;
	uint64_t slices;
};

static void admit(struct scheduler *scheduler)
{
	struct machine *machine = scheduler->machine;
	size_t originals = machine->processes.count - machine->options->repeat;

	while (scheduler->admitted < machine->processes.count &&
	       (scheduler->admitted < originals || scheduler->live.count <= machine->cpu_count))
		*list_add(&scheduler->live) = &machine->processes.items[scheduler->admitted++];
}

static bool is_available(const struct machine *machine, const struct cpu *cpu)
{
	/* Events of different threads cannot share a sink. */
	if (machine->options->per_thread && cpu->sink->users)
		return false;
	return !cpu->process && cpu->sink->buffer.size < SINK_WATERMARK;
}

static void try_to_start(struct machine *machine, struct process *process)
{
	uint64_t *random = &machine->system.random;
	struct cpu *cpu = &machine->cpus[random_below(random, machine->cpu_count)];

	if (!is_available(machine, cpu))
		return;
	cpu->process = process;
	cpu->slice_left = random_around(random, machine->options->slice);
	perf_switch_in(machine, cpu);
	process->running = process->has_run = true;
}

static void retire(struct scheduler *scheduler, const struct process *process)
{
	for (size_t i = 0; i < scheduler->live.count; i++)
		if (scheduler->live.items[i] == process)
			scheduler->live.items[i] = scheduler->live.items[--scheduler->live.count];
}

static void take_turn(struct scheduler *scheduler, struct cpu *cpu)
{
	struct machine *machine = scheduler->machine;
	struct process *process = cpu->process;
	bool goes_on = process_run(machine, cpu);

	perf_collect(machine, cpu);
	if (goes_on)
		return;
	perf_switch_out(machine, cpu);
	cpu->process = NULL;
	process->running = false;
	if (process->program == process->end_program)
		retire(scheduler, process);
	if (++scheduler->slices % SLICES_PER_ROUND == 0)
		perf_round(machine);
}

void schedule(struct machine *machine)
{
	struct scheduler scheduler = { .machine = machine };

	for (admit(&scheduler); scheduler.live.count; admit(&scheduler)) {
		size_t count = scheduler.live.count;
		size_t first = random_below(&machine->system.random, count);

		for (size_t i = 0; i < count; i++) {
			struct process *process = scheduler.live.items[(first + i) % count];

			if (!process->running)
				try_to_start(machine, process);
		}
		for (size_t i = 0; i < machine->cpu_count; i++)
			if (machine->cpus[i].process)
				take_turn(&scheduler, &machine->cpus[i]);
	}
	free(scheduler.live.items);
}
