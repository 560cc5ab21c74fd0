/* Replays a captured program on a CPU, with interrupts and strobing. */
#include "run.h"

enum {
	BLOCKS_PER_TURN = 32,	   /* about; it sets how finely CPUs interleave in a shared sink */
	KERNEL_NANOSECONDS = 1000, /* each way */
};

static struct location slid(const struct process *process, struct location where)
{
	where.address += process_slide(process, process->program);
	return where;
}

static struct location location_in(const struct process *process, const struct block *block,
				   uint32_t instruction)
{
	return slid(process, block_location(process->program, block, instruction));
}

/* Where the program went after the current block. */
static struct location next_location(const struct process *process)
{
	const struct capture *program = process->program;
	uint32_t step = program->steps.items[process->step + 1];

	if (step_kind(step) == STEP_TRAP)
		return slid(process, program->traps.items[step_index(step)].where);
	return slid(process, program->blocks.items[step_index(step)].start);
}

static void enter_kernel(struct machine *machine, struct cpu *cpu, enum exception_type type,
			 struct location preferred_return)
{
	tracer_exception(&cpu->tracer, type, preferred_return);
	machine->system.now += KERNEL_NANOSECONDS;
}

/* A wrong guess in branches.c would otherwise become trace that quietly decodes to other code. */
static void check_flow(const struct process *process, const struct branch *branch,
		       struct location after, struct location next)
{
	bool may_fall_through = branch->conditional ||
				(branch->kind != BRANCH_DIRECT && branch->kind != BRANCH_INDIRECT);

	if (branch->kind == BRANCH_INDIRECT || (may_fall_through && same_location(next, after)))
		return;
	if (branch->kind != BRANCH_DIRECT || !same_location(next, slid(process, branch->target)))
		die("the instruction before %#jx cannot lead to %#jx", (uintmax_t)after.address,
		    (uintmax_t)next.address);
}

/* Trace goes off only after a branch or an exception, so that every range is complete. */
static void strobe(struct machine *machine, struct cpu *cpu, const struct block *block)
{
	struct process *process = cpu->process;

	process->until_strobe -=
		block->count < process->until_strobe ? block->count : process->until_strobe;
	if (process->until_strobe || block->branch.kind == BRANCH_NONE)
		return;
	process->strobed_off = !process->strobed_off;
	if (process->strobed_off) {
		tracer_pause(&cpu->tracer);
		*list_add(&process->untraced) = (struct window){ process->blocks_run, UINT64_MAX };
		process->until_strobe = machine->options->strobe_off;
	} else {
		process->untraced.items[process->untraced.count - 1].end = process->blocks_run;
		process->until_strobe = machine->options->strobe_on;
	}
}

static void finish_block(struct machine *machine, struct cpu *cpu, const struct block *block)
{
	struct process *process = cpu->process;
	struct location after = location_in(process, block, block->count);

	if (block->branch.kind == BRANCH_SVC) {
		enter_kernel(machine, cpu, EXCEPTION_CALL, after);
	} else {
		if (process->step + 1 == process->program->steps.count)
			die("QEMU's log of %s ends early", process->program->program->path);
		struct location next = next_location(process);
		check_flow(process, &block->branch, after, next);
		if (cpu->tracer.on && block->branch.kind != BRANCH_NONE)
			tracer_branch(&cpu->tracer, &block->branch, after, next);
	}
	process->step++;
	process->instruction = 0;
	process->blocks_run++;
	if (machine->options->strobe_on)
		strobe(machine, cpu, block);
}

static void set_tracing(struct machine *machine, struct cpu *cpu, const struct block *block)
{
	const struct process *process = cpu->process;

	if (!block->in_file || process->strobed_off) {
		tracer_pause(&cpu->tracer);
	} else if (!cpu->tracer.on) {
		machine->system.now += KERNEL_NANOSECONDS;
		cpu->tracer.context.level = process->is_kernel_thread;
		tracer_resume(&cpu->tracer, location_in(process, block, process->instruction),
			      process->program->program->is_64bit);
	}
}

/* Runs the rest of a block, or as far as an interrupt. Says whether the time slice goes on. */
static bool run_block(struct machine *machine, struct cpu *cpu, const struct block *block)
{
	struct process *process = cpu->process;
	uint64_t period = machine->options->irq_period;
	uint64_t left = block->count - process->instruction;

	if (!process->until_irq)
		process->until_irq =
			period ? random_around(&machine->system.random, period) : UINT64_MAX;
	uint64_t allowed =
		cpu->slice_left < process->until_irq - 1 ? cpu->slice_left : process->until_irq - 1;
	uint64_t count = left < allowed ? left : allowed;
	if (count)
		set_tracing(machine, cpu, block);
	machine->system.now += count;
	cpu->slice_left -= count;
	process->until_irq -= count;
	if (count == left) {
		finish_block(machine, cpu, block);
		return true;
	}
	process->instruction += count;
	process->until_irq = 0;
	enter_kernel(machine, cpu, EXCEPTION_IRQ,
		     location_in(process, block, process->instruction));
	return cpu->slice_left > 0;
}

static bool run_step(struct machine *machine, struct cpu *cpu)
{
	struct process *process = cpu->process;
	const struct capture *program = process->program;
	uint32_t step = program->steps.items[process->step];

	if (step_kind(step) == STEP_BLOCK)
		return run_block(machine, cpu, &program->blocks.items[step_index(step)]);
	if (process->step++ == 0)
		perf_exec(machine, cpu);
	if (step_kind(step) == STEP_IMAGE && !process->is_kernel_thread) {
		perf_mmap(machine, cpu, &program->images.items[step_index(step)]);
	} else if (step_kind(step) == STEP_TRAP) {
		const struct trap *trap = &program->traps.items[step_index(step)];

		enter_kernel(machine, cpu, trap->type, slid(process, trap->where));
	}
	return true;
}

/*
 * A program's last system call stands for the execve of the next. Unless the trace has timestamps
 * on perf's clock, only an AUX record can place that, so the thread is rescheduled there.
 */
static bool next_program(const struct run_options *options, struct process *process)
{
	process->step = 0;
	return ++process->program != process->end_program && options->trace.timestamps &&
	       options->version >= 2 && !options->unrelated_clock;
}

bool process_run(struct machine *machine, struct cpu *cpu)
{
	struct process *process = cpu->process;

	for (uint64_t n = random_around(&machine->system.random, BLOCKS_PER_TURN); n; n--) {
		if (!run_step(machine, cpu))
			return false;
		if (process->step == process->program->steps.count &&
		    !next_program(machine->options, process))
			return false;
	}
	return true;
}
