/* Works through TRACE frames: in parallel where nothing changes meanwhile, and else in order. */
#pragma once

#include "decode/schedule/jobs.h"

/* A zeroed one is ready. */
struct schedule {
	struct jobs jobs;
	VEC(struct run_progress) runs;
	VEC(uint32_t) current_runs; /* by source */
	struct flow_buffer buffer;
	struct verdicts verdicts;
	struct time_bounds last;
};

void schedule_free(struct schedule *schedule);
struct error *schedule_decode(struct schedule *schedule, struct decode_context *context,
			      const struct trace *trace);

/* Ends the chunks that the stream left open. */
struct error *schedule_finish(struct schedule *schedule, struct decode_context *context);
