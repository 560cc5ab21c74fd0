/* rec-run: a synthetic recording of real programs, and the instructions that they executed. */
#include "run.h"

int main(int argc, char **argv)
{
	static struct run_options options;
	static struct machine machine;

	run_options_read(&options, argc, argv);
	struct capture *programs = allocate(options.commands.count, sizeof(*programs));
	for (size_t i = 0; i < options.commands.count; i++)
		capture_run(&programs[i], options.commands.items[i], &options.qemu);

	machine_init(&machine, &options, programs);
	perf_begin(&machine);
	schedule(&machine);
	perf_end(&machine);

	FILE *truth = create_file(options.name, ".truth");
	truth_write(&machine, truth);
	close_file(truth);
	return 0;
}
