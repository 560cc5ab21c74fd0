#include "cmd/finding.h"

#include "image/image_cache.h"

enum {
	OPTION_SYMFS = 0x7100,
	OPTION_BUILDID_DIR,
	OPTION_GUEST_VMLINUX,
	OPTION_KALLSYMS,
	OPTION_KCORE,
	OPTION_IMAGE,
};

static const struct argp_option finding_argp_options[] = {
	{ "symfs", OPTION_SYMFS, "DIR", 0, "Look for the recorded paths under DIR instead", 0 },
	{ "buildid-dir", OPTION_BUILDID_DIR, "DIR", 0,
	  "perf's build-ID cache (default: .debug in the --symfs or home directory)", 0 },
	{ "vmlinux", 'k', "FILE", 0, "The kernel's ELF file", 0 },
	{ "guestvmlinux", OPTION_GUEST_VMLINUX, "FILE", 0, "The guest kernel's ELF file", 0 },
	{ "kallsyms", OPTION_KALLSYMS, "FILE", 0, "A copy of /proc/kallsyms", 0 },
	{ "kcore", OPTION_KCORE, "PATH", 0,
	  "The running kernel's code: a copy of /proc/kcore, or a directory that perf saved it in",
	  0 },
	{ "image", OPTION_IMAGE, "FILE[@ADDRESS]", 0,
	  "Code that no map names: an ELF file, or raw bytes at a hex address; may be repeated",
	  0 },
	{ 0 },
};

static error_t parse_finding(int key, char *argument, struct argp_state *state)
{
	struct finding_options *options = state->input;

	switch (key) {
	case OPTION_SYMFS:
		options->symfs = argument;
		return 0;
	case OPTION_BUILDID_DIR:
		options->buildid_dir = argument;
		return 0;
	case 'k':
		options->vmlinux = argument;
		return 0;
	case OPTION_GUEST_VMLINUX:
		options->guest_vmlinux = argument;
		return 0;
	case OPTION_KALLSYMS:
		options->kallsyms = argument;
		return 0;
	case OPTION_KCORE:
		options->kcore = argument;
		return 0;
	case OPTION_IMAGE:
		vec_push(&options->images, argument);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct argp finding_argp = { .options = finding_argp_options, .parser = parse_finding };
