/* What a loss means, and what would have avoided it in the recording at hand. */
#pragma once

#include "flow/losses.h"

/* What advice depends on. A zeroed one knows nothing. */
struct circumstances {
	bool by_perf, per_thread;
	bool lost_records;
	bool has_repeats; /* a shared sink was left stopped, which no buffer prevents */
	bool untimed;	  /* the trace has no timestamps */
	bool own_clock;	  /* it has, but they were not put on perf's clock */
	bool has_kernel;  /* some of a kernel's code was found */
	bool has_kcore;
	bool has_unpatched_kernel; /* its code was read from vmlinux or a module's file */
	bool has_unverified;	   /* a program's file was used with no build ID to check */
};

/* Takes any record. */
void circumstances_add(struct circumstances *circumstances, const struct record *record);

/* These return "meaning; remedy", or the meaning alone if nothing helps. The caller frees it. */
char *cause_advice(const struct circumstances *circumstances, unsigned cause);
char *loss_advice(const struct circumstances *circumstances, enum loss_kind kind);

/* The same, or NULL if nothing is wrong. `loss` is the image's, of `total` bytes of trace. */
char *image_advice(const struct circumstances *circumstances, const struct image_record *image,
		   struct loss loss, uint64_t total);
