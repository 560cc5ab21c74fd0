/* The half of a follower that knows whose code is running. */
#include "decode/follower.h"

#define ARM32_ASID_BITS 8

static int level_of(uint8_t context)
{
	return context & CONTEXT_LEVEL_KNOWN ? context & CONTEXT_LEVEL : LEVEL_UNKNOWN;
}

static uint8_t spaces_of(uint8_t context)
{
	bool secure = context & CONTEXT_SECURE, realm = context & CONTEXT_REALM;

	switch (level_of(context)) {
	case LEVEL_UNKNOWN:
		return secure ? SPACE_EL1_SECURE | SPACE_EL2_SECURE | SPACE_EL3
			      : SPACE_EL1 | SPACE_EL2;
	case 3:
		return SPACE_EL3;
	case 2:
		return secure ? SPACE_EL2_SECURE : realm ? SPACE_EL2_REALM : SPACE_EL2;
	default:
		return secure ? SPACE_EL1_SECURE : realm ? SPACE_EL1_REALM : SPACE_EL1;
	}
}

static int32_t running_tid(const struct follower *follower, struct history *history)
{
	const struct source_record *source = follower->viewpoint.source;
	int32_t tid = follower->state.traced_tid;

	/* A kernel that does not keep the TID in CONTEXTIDR leaves 0, which is the idle task. */
	if (tid == NONE ||
	    (!tid && level_of(follower->state.context) <= 0 && follower->chunk_tid != NONE))
		return moment_thread_on(&follower->place.moment, history, source->cpu,
					follower->chunk_tid);

	/* A 32-bit kernel keeps the ASID below it. */
	int32_t upper = (int32_t)((uint32_t)tid >> ARM32_ASID_BITS);

	if (!source_is_etm4(source) && !table_find(&history->threads, &tid) &&
	    table_find(&history->threads, &upper))
		return upper;
	return tid;
}

void follower_look(struct follower *follower)
{
	const struct follower_state *state = &follower->state;
	const struct moment *moment = &follower->place.moment;
	struct history *history = follower->place.dictionary->memory->history;
	struct view *view = &follower->viewpoint.view;
	int level = level_of(state->context);
	bool guest = state->context & CONTEXT_GUEST;

	follower->tid = running_tid(follower, history);

	const struct task *task = moment_task(moment, history, follower->tid);

	*view = (struct view){ .is_64_bit = state->is_64_bit, .is_guest = guest };
	if (history->dumps.count) {
		view->spaces = spaces_of(state->context);
		view->cpu = follower->viewpoint.source->cpu;
	}
	if (level <= 0 && task && !guest)
		moment_layout(moment, task->program, view);
	if (level != 0 && level != 3)
		view->layouts[1] =
			moment_kernel_layout(moment, guest ? history->guest : history->kernel);
	follower->view_number = address_cache_view(follower->place.cache, &follower->viewpoint);
	follower->context_value = context_value(task ? task->record.id : 0, follower->tid);
	follower->extent = (struct extent){ 0 };
}

void follower_take_context(struct follower *follower, const struct trace_context *context)
{
	const struct source_record *source = follower->viewpoint.source;
	struct follower_state *state = &follower->state;
	int level = level_of(context->state);
	bool in_vmid = source_has_tid_in_vmid(source) && follower->wide_vmid;
	int32_t tid = (int32_t)(in_vmid ? context->vmid : context->context_id);

	if (source_names_threads(source) &&
	    (in_vmid ? context->has_vmid : context->has_context_id) && tid != NONE)
		state->traced_tid = tid;

	/* EL0 belongs to whichever kernel returned to it. */
	if (level > 0)
		state->in_guest = level == 1 && state->host_at_el2;
	state->entering |= level != level_of(state->context);
	state->context = context->state |
			 (state->in_guest || context->state & CONTEXT_REALM ? CONTEXT_GUEST : 0);
	state->is_64_bit = context->is_64_bit;

	/* A sync's context comes with its address. */
	if (state->astray)
		state->astray = state->sequential = false;
	follower_look(follower);
}

void follower_reach(struct follower *follower, uint64_t address)
{
	struct follower_state *state = &follower->state;
	struct memory *memory = follower->place.dictionary->memory;
	int level = level_of(state->context);

	if (!state->entering)
		return;
	state->entering = false;

	/* A hypervisor that is not the kernel runs at low addresses. */
	if (level == 2 && address >> 63)
		state->host_at_el2 = true;
	if (level > 0 || state->in_guest)
		return;
	moment_enter(&follower->place.moment, memory, follower->tid, address, !state->interrupted);
	state->interrupted = false;
	if (follower->place.moment.verdicts)
		follower_look(follower);
}

size_t follower_read(struct follower *follower, uint64_t address, int level, void *to, size_t size)
{
	int tracked = level_of(follower->state.context);

	if (level != LEVEL_UNKNOWN && tracked != LEVEL_UNKNOWN && level != MAX(tracked, 1)) {
		follower->state.level_contradicted = true;
		return 0;
	}
	follower_reach(follower, address);
	return memory_fetch(follower->place.dictionary->memory, &follower->viewpoint.view,
			    &follower->extent, address, to, size);
}
