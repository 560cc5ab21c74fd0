#include "cmd/finding.h"

#include "image/find/options.h"

/* The key of an option that sets one member tells where that is. */
#define FIRST_KEY 0x7100
#define SETS(member) (FIRST_KEY + offsetof(struct finding_options, member))

static const struct argp_option finding_argp_options[] = {
	{ "symfs", SETS(symfs), "DIR[,flat]", 0,
	  "Look for the recorded paths under DIR instead; with flat, for their base names", 0 },
	{ "buildid-dir", SETS(buildid_dir), "DIR", 0,
	  "perf's build-ID cache (default: .debug in the --symfs or home directory)", 0 },
	{ "vmlinux", 'k', "FILE", 0, "The kernel's ELF file", 0 },
	{ "guestvmlinux", SETS(guest_vmlinux), "FILE", 0, "The guest kernel's ELF file", 0 },
	{ "kallsyms", SETS(kallsyms), "FILE", 0, "A copy of /proc/kallsyms", 0 },
	{ "kcore", SETS(kcore), "PATH", 0,
	  "The running kernel's code: a copy of /proc/kcore, or a directory that perf saved it in",
	  0 },
	{ "image", SETS(images), "FILE[@ADDRESS]", 0,
	  "Code that no map names: an ELF file, or raw bytes at a hex address; may be repeated",
	  0 },
	{ 0 },
};

static error_t parse_finding(int key, char *argument, struct argp_state *state)
{
	struct finding_options *options = state->input;

	if (key == 'k')
		options->vmlinux = argument;
	else if (key == SETS(images))
		vec_push(&options->images, argument);
	else if (key >= FIRST_KEY && key < (int)SETS(images))
		*(const char **)((char *)options + key - FIRST_KEY) = argument;
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

const struct argp finding_argp = { .options = finding_argp_options, .parser = parse_finding };
