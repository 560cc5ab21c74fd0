/* The part of the flow builder that works out which thread is running, and what code it sees. */
#include "decode/engine/flow_builder.h"

#define ARM32_ASID_BITS 8
#define LEVEL_UNKNOWN (-1)
#define A64_SVC 0xd4000001
#define A64_SVC_MASK 0xffe0001f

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

/* The thread that the trace names, or NONE. */
static int32_t traced_thread(const struct flow_builder *builder, const struct machine *machine)
{
	int32_t tid = builder->state.traced_tid;

	/* A kernel that does not keep the TID in CONTEXTIDR leaves 0, which is the idle task. */
	if (!tid && level_of(builder->state.context) <= 0 && builder->chunk_tid != NONE)
		return NONE;

	/* A 32-bit kernel keeps the ASID below it. */
	int32_t upper = (int32_t)((uint32_t)tid >> ARM32_ASID_BITS);

	if (tid != NONE && !source_is_etm4(builder->viewpoint.source) &&
	    !table_find(&machine->threads, &tid) && table_find(&machine->threads, &upper))
		return upper;
	return tid;
}

/* `entry` is NULL except at a return to user code, which stays one thread's until it ends. */
static struct running_thread running_thread(const struct flow_builder *builder,
					    const struct user_entry *entry)
{
	const struct flow_builder_state *state = &builder->state;
	struct memory *memory = builder->place.block_cache->memory;
	int level = level_of(state->context);
	struct running_thread who = { .cpu = builder->viewpoint.source->cpu,
				      .tid = traced_thread(builder, memory->machine),
				      .chunk_tid = builder->chunk_tid,
				      .in_user = level <= 0 && !(state->context & CONTEXT_GUEST) };

	if (who.tid == NONE && who.in_user && !level && !state->entering)
		who.tid = state->entered_tid;
	else if (who.tid == NONE)
		who.tid = time_bounds_thread(&builder->place.bounds, memory, &who, entry);
	return who;
}

void flow_builder_look(struct flow_builder *builder)
{
	struct flow_builder_state *state = &builder->state;
	const struct time_bounds *bounds = &builder->place.bounds;
	const struct machine *machine = builder->place.block_cache->memory->machine;
	struct view *view = &builder->viewpoint.view;
	struct running_thread who = running_thread(builder, NULL);
	int level = level_of(state->context);

	*view = (struct view){ .is_64_bit = state->is_64_bit,
			       .is_guest = state->context & CONTEXT_GUEST };

	const struct task *task = time_bounds_task(bounds, machine, &state->progress, &who, view);

	if (machine->dumps.count) {
		view->spaces = spaces_of(state->context);
		view->cpu = who.cpu;
	}
	if (level != 0 && level != 3)
		time_bounds_kernel(bounds, machine,
				   view->is_guest ? machine->guest : machine->kernel, view);

	/* User code with ID 0 is not the idle task's, but that of a thread outside a container. */
	if (!who.tid && !level && machine->has_idle_task)
		task = NULL;
	builder->tid = who.tid;
	builder->view_number = address_cache_view(builder->place.cache, &builder->viewpoint);
	builder->context_value = context_value(task ? task->record.id : 0, who.tid);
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

	/* EL0 belongs to whichever kernel returned to it. After a pause, that was the host. */
	if (level > 0 || state->entering)
		state->in_guest = level == 1 && state->host_at_el2;
	state->entering |= level != level_of(state->context);
	state->context = context->state |
			 (state->in_guest || context->state & CONTEXT_REALM ? CONTEXT_GUEST : 0);
	state->is_64_bit = context->is_64_bit;
	flow_builder_look(builder);
}

/*
 * The host returns to EL0 in a thread whose guest it interrupted there. That is the guest again,
 * unless the thread's call of KVM_RUN is returning.
 */
static bool resumes_guest(struct flow_builder *builder, uint64_t address)
{
	uint8_t previous[4];

	return builder->state.left_guest_user && builder->tid == builder->state.entered_tid &&
	       (memory_fetch(builder->place.block_cache->memory, &builder->viewpoint.view,
			     &builder->extent, address - 4, previous, 4) < 4 ||
		(load32(previous) & A64_SVC_MASK) != A64_SVC);
}

static void enter_user(struct flow_builder *builder, uint64_t address)
{
	struct flow_builder_state *state = &builder->state;
	struct change_progress before = state->progress;
	struct user_entry entry = { .address = address, .after_syscall = !state->interrupted };
	struct running_thread who = running_thread(builder, &entry);

	entry.again = state->entered_tid == who.tid;

	bool matters = time_bounds_enter(&builder->place.bounds, builder->place.block_cache->memory,
					 &state->progress, &who, &entry);

	flow_builder_use_kernel_entry(builder, matters);
	state->entering = state->interrupted = state->left_guest_user = false;
	state->entered_tid = who.tid;
	if (who.tid != builder->tid || memcmp(&before, &state->progress, sizeof(before)) != 0)
		flow_builder_look(builder);
}

void flow_builder_reach(struct flow_builder *builder, uint64_t address)
{
	struct flow_builder_state *state = &builder->state;
	int level = level_of(state->context);

	if (!state->entering)
		return;

	/* A hypervisor that is not the kernel runs at low addresses. */
	if (level == 2 && address >> 63)
		state->host_at_el2 = true;
	if (state->in_guest || state->left_guest_user)
		flow_builder_use_kernel_entry(builder, true);
	if (!level && !state->in_guest && resumes_guest(builder, address)) {
		state->in_guest = true;
		state->context |= CONTEXT_GUEST;
		flow_builder_look(builder);
	}
	if (state->in_guest) {
		state->left_guest_user = !level;
		state->entered_tid = builder->tid;
	} else if (level <= 0) {
		enter_user(builder, address);
	}
	state->entering = false;
}

size_t flow_builder_read(struct flow_builder *builder, uint64_t address, void *to, size_t size)
{
	flow_builder_reach(builder, address);
	return memory_fetch(builder->place.block_cache->memory, &builder->viewpoint.view,
			    &builder->extent, address, to, size);
}
