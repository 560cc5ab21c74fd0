/* Starts QEMU with its log on a pipe. */
#include "capture.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOG_FD 63
#define LOG_PATH "/dev/fd/63"

__attribute__((noreturn)) static void exec_qemu(char **command, const struct qemu_options *options,
						bool is_64bit)
{
	const char *const fixed[] = {
		is_64bit ? "qemu-aarch64" : "qemu-arm",
		"-cpu",
		options->cpu,
		"-L",
		options->sysroot,
		"-seed",
		"1",
		"-d",
		"in_asm,exec,nochain,page,strace",
		"-D",
		LOG_PATH,
	};
	/* QEMU 8.1 renamed the option; unlike an unknown option, an unknown variable is ignored. */
	static char *const stepping[] = { "QEMU_SINGLESTEP=1", "QEMU_ONE_INSN_PER_TB=1", NULL };
	static char *const empty[] = { NULL };
	LIST(char *) arguments = { 0 };

	for (size_t i = 0; i < COUNT_OF(fixed); i++)
		*list_add(&arguments) = (char *)fixed[i];
	/* Without a reserved address space, newer QEMUs let the host randomize the guest's. */
	if (is_64bit) {
		*list_add(&arguments) = "-R";
		*list_add(&arguments) = "0x8000000000";
	}
	for (; *command; command++)
		*list_add(&arguments) = *command;
	*list_add(&arguments) = NULL;

	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	execvpe(fixed[0], arguments.items, options->single_step ? stepping : empty);
	die("%s: %m; install qemu-user", fixed[0]);
}

static struct qemu_options with_defaults(struct qemu_options options, bool is_64bit)
{
	if (!options.sysroot)
		options.sysroot = is_64bit ? "/usr/aarch64-linux-gnu" : "/usr/arm-linux-gnueabihf";
	if (!options.cpu)
		options.cpu = is_64bit ? "neoverse-n1" : "cortex-a15";
	return options;
}

void capture_run(struct capture *capture, char **command, const struct qemu_options *options)
{
	int ends[2];

	*capture = (struct capture){ .program = binary_require(command[0]) };
	struct qemu_options chosen = with_defaults(*options, capture->program->is_64bit);
	if (pipe2(ends, O_CLOEXEC) != 0)
		die("pipe: %m");
	pid_t child = fork();
	if (child < 0)
		die("fork: %m");
	if (child == 0) {
		dup2(ends[1], LOG_FD);
		exec_qemu(command, &chosen, capture->program->is_64bit);
	}
	close(ends[1]);
	FILE *log = fdopen(ends[0], "r");
	if (!log)
		die("fdopen: %m");
	capture_read_log(capture, log, chosen.sysroot);
	fclose(log);
	/* A program that fails or crashes is as good to trace as any. */
	waitpid(child, NULL, 0);
	if (!capture->blocks.count)
		die("%s did not run", command[0]);
}
