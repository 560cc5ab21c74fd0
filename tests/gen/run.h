/* rec-run's model of a machine that is being recorded. */
#pragma once

#include "capture.h"
#include "frames.h"
#include "recording.h"
#include "tracer.h"

enum {
	FIRST_TID = 1000
};

#define KERNEL_SLIDE UINT64_C(0xffff800080000000)

enum build_ids {
	BUILD_IDS_NONE,
	BUILD_IDS_TABLE,
	BUILD_IDS_MMAP
};

struct run_options {
	const char *name, *symfs;
	struct qemu_options qemu;
	LIST(uint32_t) cpus;
	uint64_t version, sinks, seed, repeat;
	uint64_t slice, irq_period, sync_period, strobe_on, strobe_off;
	uint32_t held_cpu; /* or NO_ID */
	enum timestamp_rate timestamps;
	enum build_ids build_ids;
	struct trace_options trace;
	bool per_thread, raw, ete, unrelated_clock, late_aux, chain, relocate, count_only, bare;
	bool container, kernel;
	LIST(char **) commands;
};

/* A ring of records and an AUX buffer: a CPU's, or a thread's. */
struct queue {
	uint32_t cpu, tid; /* one is NO_ID */
	struct bytes ring, late_ring, next_late_ring;
	struct bytes trace;
	uint64_t offset; /* of trace.data[0] */
};

struct sink {
	struct formatter formatter;
	struct bytes buffer;
	unsigned users;
	uint8_t ids_given;
};

struct cpu {
	uint32_t number;
	uint8_t trace_id;
	struct tracer tracer;
	struct sink *sink;
	struct process *process; /* or NULL */
	uint64_t slice_left;
	bool announced;
};

/* Blocks that ran while strobing had the trace off, counted from the start of the process. */
struct window {
	uint64_t first, end;
};

struct process {
	uint32_t tid;
	const struct capture *first_program, *end_program;
	uint64_t slide; /* from QEMU's addresses, for position-independent programs */
	LIST(struct window) untraced;

	const struct capture *program;
	size_t step;
	uint32_t instruction; /* within the step's block */
	uint64_t blocks_run, until_irq, until_strobe;
	bool is_kernel_thread, strobed_off, running, has_run;
	bool *announced; /* per CPU, when recording per thread */
};

struct machine {
	const struct run_options *options;
	struct trace_system system;
	struct recording recording;
	struct cpu *cpus;
	struct sink *sinks;
	struct queue *queues;
	size_t cpu_count, queue_count;
	LIST(struct process) processes;
	uint64_t references;
	FILE *bare; /* or NULL */
};

static inline uint64_t process_slide(const struct process *process, const struct capture *program)
{
	if (process->is_kernel_thread)
		return KERNEL_SLIDE;
	return program->program->position_independent ? process->slide : 0;
}

/* run-options.c */
void run_options_read(struct run_options *options, int argc, char **argv);

/* run-schedule.c: runs every process to its end. */
void schedule(struct machine *machine);

/* run-process.c: runs the CPU's process for a while, and says whether it can go on there. */
bool process_run(struct machine *machine, struct cpu *cpu);

/* run-perf.c: what the kernel and perf record do. */
void perf_begin(struct machine *machine);
void perf_switch_in(struct machine *machine, struct cpu *cpu);
void perf_switch_out(struct machine *machine, struct cpu *cpu);
void perf_exec(struct machine *machine, struct cpu *cpu);
void perf_mmap(struct machine *machine, struct cpu *cpu, const struct image *image);
/* Moves the CPU's packets to its sink. */
void perf_collect(struct machine *machine, struct cpu *cpu);
void perf_round(struct machine *machine);
void perf_end(struct machine *machine);

/* run-setup.c */
void machine_init(struct machine *machine, const struct run_options *options,
		  const struct capture *programs);
void machine_write_header(struct machine *machine);
/* The path that the recording gives for a file; the caller frees it. */
char *recorded_path(const struct run_options *options, const struct binary *binary);

/* run-truth.c */
void truth_write(const struct machine *machine, FILE *out);
