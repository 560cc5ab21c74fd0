/* The machine code of BPF programs, which perf keeps in a feature because it is in no file. */
#pragma once

#include "base/table.h"

struct bpf_code {
	struct table functions; /* private */
};

void bpf_code_init(struct bpf_code *code);
void bpf_code_free(struct bpf_code *code);

/* Copies the programs out of the feature BPF_PROG_INFO. One that is damaged is left out. */
void bpf_code_add(struct bpf_code *code, struct bytes feature);

/* For what a KSYMBOL record says of a function. No bytes if they were not recorded. */
struct bytes bpf_code_find(const struct bpf_code *code, uint64_t address, uint64_t size,
			   const char *name);
