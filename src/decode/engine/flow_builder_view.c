/* The part of the flow builder that works out which thread is running, and what code it sees. */
#include "decode/engine/flow_builder.h"

#define ARM32_ASID_BITS 8
#define LEVEL_UNKNOWN (-1)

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

static int32_t running_tid(const struct flow_builder *builder, struct machine *machine)
{
	const struct source_record *source = builder->viewpoint.source;
	int32_t tid = builder->state.traced_tid;

	/* A kernel that does not keep the TID in CONTEXTIDR leaves 0, which is the idle task. */
	if (tid == NONE ||
	    (!tid && level_of(builder->state.context) <= 0 && builder->chunk_tid != NONE))
		return time_bounds_thread_on(&builder->place.bounds, machine, source->cpu,
					     builder->chunk_tid);

	/* A 32-bit kernel keeps the ASID below it. */
	int32_t upper = (int32_t)((uint32_t)tid >> ARM32_ASID_BITS);

	if (!source_is_etm4(source) && !table_find(&machine->threads, &tid) &&
	    table_find(&machine->threads, &upper))
		return upper;
	return tid;
}

void flow_builder_look(struct flow_builder *builder)
{
	struct flow_builder_state *state = &builder->state;
	const struct time_bounds *bounds = &builder->place.bounds;
	struct machine *machine = builder->place.block_cache->memory->machine;
	struct view *view = &builder->viewpoint.view;
	int level = level_of(state->context);
	bool guest = state->context & CONTEXT_GUEST;

	builder->tid = running_tid(builder, machine);

	const struct task *task = time_bounds_task(bounds, machine, &state->progress, builder->tid);

	*view = (struct view){ .is_64_bit = state->is_64_bit, .is_guest = guest };
	if (machine->dumps.count) {
		view->spaces = spaces_of(state->context);
		view->cpu = builder->viewpoint.source->cpu;
	}
	if (level <= 0 && task && !guest)
		time_bounds_view(bounds, &state->progress, task, view);
	if (level != 0 && level != 3)
		view->versions[1] = time_bounds_kernel_version(bounds, guest ? machine->guest
									     : machine->kernel);
	builder->view_number = address_cache_view(builder->place.cache, &builder->viewpoint);
	builder->context_value = context_value(task ? task->record.id : 0, builder->tid);
	builder->extent = (struct extent){ 0 };
}

void flow_builder_take_context(struct flow_builder *builder, const struct trace_context *context)
{
	const struct source_record *source = builder->viewpoint.source;
	struct flow_builder_state *state = &builder->state;
	int level = level_of(context->state);
	bool in_vmid = source_has_tid_in_vmid(source) && builder->wide_vmid;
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
	flow_builder_look(builder);
}

void flow_builder_reach(struct flow_builder *builder, uint64_t address)
{
	struct flow_builder_state *state = &builder->state;
	struct memory *memory = builder->place.block_cache->memory;
	int level = level_of(state->context);

	if (!state->entering)
		return;
	state->entering = false;

	/* A hypervisor that is not the kernel runs at low addresses. */
	if (level == 2 && address >> 63)
		state->host_at_el2 = true;
	if (level > 0 || state->in_guest)
		return;

	struct change_progress before = state->progress;

	time_bounds_enter(&builder->place.bounds, memory, &state->progress,
			  &(struct user_entry){ builder->tid, address, !state->interrupted,
						state->entered_tid == builder->tid });
	state->interrupted = false;
	state->entered_tid = builder->tid;
	if (memcmp(&before, &state->progress, sizeof(before)) != 0)
		flow_builder_look(builder);
}

size_t flow_builder_read(struct flow_builder *builder, uint64_t address, void *to, size_t size)
{
	flow_builder_reach(builder, address);
	return memory_fetch(builder->place.block_cache->memory, &builder->viewpoint.view,
			    &builder->extent, address, to, size);
}
