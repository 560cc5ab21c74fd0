#include "tracer.h"

#include <string.h>

enum {
	CYCLE_THRESHOLD = 64,
	MAX_CYCLE_COUNT = 4095, /* TRCIDR2.CCSIZE gives the counter 12 bits */
};

static uint64_t bytes_written(const struct tracer *tracer)
{
	return tracer->bytes_taken + tracer->encoder.out.size;
}

void tracer_clear_output(struct tracer *tracer)
{
	tracer->bytes_taken += tracer->encoder.out.size;
	tracer->encoder.out.size = 0;
}

static uint32_t cycles_uncounted(const struct tracer *tracer)
{
	uint64_t cycles = tracer->system->now - tracer->last_cycle_count;

	return cycles < MAX_CYCLE_COUNT ? cycles : MAX_CYCLE_COUNT;
}

static void put_timestamp(struct tracer *tracer, enum timestamp_rate least_rate)
{
	const struct trace_system *system = tracer->system;
	uint32_t cycles = cycles_uncounted(tracer);

	if (system->timestamps < least_rate)
		return;
	packet_timestamp(&tracer->encoder,
			 system->counter_start + system->now / system->nanoseconds_per_tick,
			 system->options.cycles ? &cycles : NULL);
}

static void put_cycle_count(struct tracer *tracer)
{
	if (!tracer->system->options.cycles || cycles_uncounted(tracer) < CYCLE_THRESHOLD)
		return;
	packet_cycles(&tracer->encoder, cycles_uncounted(tracer), 0);
	tracer->last_cycle_count = tracer->system->now;
}

static void put_sync(struct tracer *tracer)
{
	tracer->last_sync = bytes_written(tracer);
	packet_sync(&tracer->encoder);
	packet_info(&tracer->encoder,
		    (struct trace_info){ .cycle_threshold = tracer->system->options.cycles
								    ? CYCLE_THRESHOLD
								    : 0 });
	tracer->return_depth = 0;
	tracer->owes_timestamp = true;
}

static bool sync_is_due(const struct tracer *tracer)
{
	return bytes_written(tracer) - tracer->last_sync >= tracer->system->sync_period;
}

/* A decoder can start here, so nothing that follows may rely on earlier calls. */
static void put_address_context(struct tracer *tracer, enum timestamp_rate least_rate)
{
	packet_address_context(&tracer->encoder, tracer->range_start, ADDRESS_SHORTEST,
			       &tracer->context);
	put_timestamp(tracer, tracer->owes_timestamp ? TIMESTAMPS_SYNC : least_rate);
	tracer->owes_timestamp = tracer->owes_target = false;
	tracer->branches_to_context = 0;
	tracer->return_depth = 0;
}

/* Leaves the last packet's timestamp to the caller, since an address may have to come first. */
static void put_atoms(struct tracer *tracer)
{
	struct trace_system *system = tracer->system;

	while (tracer->atom_count) {
		unsigned taken = packet_atoms(&tracer->encoder, tracer->atoms, tracer->atom_count);

		tracer->atoms >>= taken;
		tracer->atom_count -= taken;
		if (tracer->atom_count)
			put_timestamp(tracer, TIMESTAMPS_DENSE);
	}
	tracer->atom_limit = system->timestamps == TIMESTAMPS_DENSE
				     ? 1 + random_below(&system->random, 8)
				     : MAX_PACKET_ATOMS;
}

static void flush(struct tracer *tracer)
{
	if (!tracer->atom_count)
		return;
	put_atoms(tracer);
	if (tracer->owes_target)
		packet_address(&tracer->encoder, tracer->range_start, ADDRESS_SHORTEST);
	tracer->owes_target = false;
	put_cycle_count(tracer);
	put_timestamp(tracer, TIMESTAMPS_DENSE);
}

void tracer_enable(struct tracer *tracer, uint32_t tid)
{
	const struct trace_options *options = &tracer->system->options;

	tracer->context = (struct context){
		.has_id = options->context_id, .has_vmid = options->vmid, .id = tid, .vmid = tid
	};
	put_sync(tracer);
}

void tracer_resume(struct tracer *tracer, struct location where, bool aarch64)
{
	if (sync_is_due(tracer))
		put_sync(tracer);
	tracer->on = true;
	tracer->range_start = where;
	tracer->context.aarch64 = aarch64;
	tracer->last_cycle_count = tracer->system->now;
	packet_trace_on(&tracer->encoder);
	put_address_context(tracer, TIMESTAMPS_SPARSE);
}

static void push_return(struct tracer *tracer, struct location where)
{
	struct location *stack = tracer->return_stack;

	if (tracer->return_depth == RETURN_STACK_DEPTH)
		memmove(stack, stack + 1, --tracer->return_depth * sizeof(*stack));
	stack[tracer->return_depth++] = where;
}

static bool pop_return(struct tracer *tracer, struct location target)
{
	if (!tracer->return_depth ||
	    !same_location(tracer->return_stack[tracer->return_depth - 1], target))
		return false;
	tracer->return_depth--;
	return true;
}

/* Says whether a taken branch needs an address packet. */
static bool follow_taken(struct tracer *tracer, const struct branch *branch, struct location after,
			 struct location next)
{
	const struct trace_options *options = &tracer->system->options;

	if (branch->link && options->return_stack)
		push_return(tracer, after);
	if (branch->kind != BRANCH_INDIRECT)
		return options->broadcast;
	return branch->link || !pop_return(tracer, next);
}

/* Real units often let a few atoms through between a sync and its address. */
static void synchronize(struct tracer *tracer, bool may_delay_address)
{
	uint64_t *random = &tracer->system->random;

	flush(tracer);
	put_sync(tracer);
	if (may_delay_address && random_below(random, 3) == 0)
		tracer->branches_to_context = 1 + random_below(random, 6);
	else
		put_address_context(tracer, TIMESTAMPS_SYNC);
}

void tracer_branch(struct tracer *tracer, const struct branch *branch, struct location after,
		   struct location next)
{
	bool taken = !branch->conditional || !same_location(next, after);

	if (tracer->owes_target || tracer->atom_count >= tracer->atom_limit)
		flush(tracer);
	tracer->atoms |= (uint32_t)taken << tracer->atom_count++;
	tracer->range_start = next;
	tracer->owes_target = taken && follow_taken(tracer, branch, after, next);

	bool indirect = taken && branch->kind == BRANCH_INDIRECT;
	if (tracer->branches_to_context) {
		if (--tracer->branches_to_context && !tracer->owes_target)
			return;
		put_atoms(tracer);
		put_address_context(tracer, TIMESTAMPS_SYNC);
	} else if (sync_is_due(tracer)) {
		/*
		 * A sync empties the return stack, and with it the target of a return just traced.
		 */
		synchronize(tracer, !indirect);
	}
}

static void finish_sync(struct tracer *tracer)
{
	if (!tracer->branches_to_context)
		return;
	put_atoms(tracer);
	put_address_context(tracer, TIMESTAMPS_SYNC);
}

void tracer_exception(struct tracer *tracer, enum exception_type type,
		      struct location preferred_return)
{
	if (!tracer->on)
		return;
	finish_sync(tracer);
	/*
	 * One address can serve as both a branch's target and the return address. With the return
	 * stack on, OpenCSD would take the missing target for a return.
	 */
	bool at_target = tracer->owes_target &&
			 same_location(preferred_return, tracer->range_start) &&
			 !tracer->system->options.return_stack;
	if (at_target) {
		put_atoms(tracer);
		tracer->owes_target = false;
	}
	flush(tracer);
	packet_exception(&tracer->encoder, type, at_target);
	packet_address(&tracer->encoder, preferred_return, ADDRESS_SHORTEST);
	tracer_pause(tracer);
}

void tracer_pause(struct tracer *tracer)
{
	if (!tracer->on)
		return;
	finish_sync(tracer);
	flush(tracer);
	put_timestamp(tracer, TIMESTAMPS_SPARSE);
	tracer->on = false;
}
