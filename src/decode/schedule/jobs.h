/*
 * Decodes a batch on several threads. Each source is a job, and a long one is cut into several at
 * clean syncs. A job that starts at a cut is a guess, kept only if the one before it ends in the
 * state that it started from.
 */
#pragma once

#include "decode/schedule/batch.h"

/* Buffers that are kept from batch to batch. A zeroed one is ready. */
struct jobs {
	VEC(struct lane) lanes; /* by source ID */
	VEC(uint16_t) busy;	/* the sources in the batch */
	VEC(struct job) jobs;
	size_t job_count;
};

void jobs_free(struct jobs *jobs);

/* No thread or mapping may change within the batch's moment. */
void jobs_decode(struct jobs *jobs, struct decode_context *context, const struct batch *batch);
