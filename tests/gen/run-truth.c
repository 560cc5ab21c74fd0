/* The expected result: QEMU's blocks, less those that ran while strobing had the trace off. */
#include "run.h"

#include <inttypes.h>

struct listing {
	FILE *out; /* NULL to count only */
	const struct process *process;
	uint64_t blocks, instructions;
	size_t window;
};

static bool next_block_was_traced(struct listing *listing)
{
	const struct window *windows = listing->process->untraced.items;
	size_t count = listing->process->untraced.count;
	uint64_t block = listing->blocks++;

	while (listing->window < count && windows[listing->window].end <= block)
		listing->window++;
	return listing->window == count || block < windows[listing->window].first;
}

static void list_program(struct listing *listing, const struct capture *program)
{
	uint64_t slide = process_slide(listing->process, program);

	for (size_t i = 0; i < program->steps.count; i++) {
		if (step_kind(program->steps.items[i]) != STEP_BLOCK)
			continue;
		const struct block *block =
			&program->blocks.items[step_index(program->steps.items[i])];
		if (!next_block_was_traced(listing) || !block->in_file)
			continue;
		listing->instructions += block->count;
		for (uint32_t n = 0; listing->out && n < block->count; n++)
			fprintf(listing->out, "%" PRIu32 " %" PRIx64 "\n", listing->process->tid,
				block_location(program, block, n).address + slide);
	}
}

void truth_write(const struct machine *machine, FILE *out)
{
	bool count_only = machine->options->count_only;

	for (size_t i = 0; i < machine->processes.count; i++) {
		const struct process *process = &machine->processes.items[i];
		struct listing listing = { .out = count_only ? NULL : out, .process = process };

		for (const struct capture *at = process->first_program; at < process->end_program;
		     at++)
			list_program(&listing, at);
		if (count_only)
			fprintf(out, "%" PRIu32 " %" PRIu64 "\n", process->tid,
				listing.instructions);
	}
}
