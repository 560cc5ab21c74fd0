#include "flow/branch.h"

/* A system call comes from its SVC, and any other exception from where it will return. */
static bool take_exception(struct pending_branch *pending, const struct mark *mark,
			   struct completed_branch *done)
{
	uint32_t location = (uint32_t)mark->value;
	unsigned kind = exception_branch_kind(mark);

	if ((pending->flags == BRANCH_STARTS && !location) ||
	    (!pending->flags && (kind == BRANCH_SYSCALL || !location))) {
		pending->flags |= kind;
		return false;
	}
	*done = (struct completed_branch){ pending->flags, pending->from, location };
	*pending = (struct pending_branch){ kind, { .block = location } };
	return done->flags;
}

/* `location` is an address that the flow reached but could not be followed from, or 0. */
static bool stop(struct pending_branch *pending, uint32_t location, struct completed_branch *done)
{
	if (pending->flags == BRANCH_STARTS && !location)
		return false;
	*done = (struct completed_branch){ pending->flags | BRANCH_STOPS, pending->from, location };
	*pending = PENDING_STOPPED;
	return true;
}

static bool is_instruction(unsigned flags)
{
	flags &= ~(unsigned)BRANCH_INDIRECT;
	return (flags >= BRANCH_JUMP && flags <= BRANCH_CALL) || flags == BRANCH_RETURN;
}

bool pending_take_mark(struct pending_branch *pending, const struct mark *mark,
		       struct completed_branch *done)
{
	switch (mark->kind) {
	case MARK_EXCEPTION:
		return take_exception(pending, mark, done);
	case MARK_EXCEPTION_RETURN:
		if (is_instruction(pending->flags))
			pending->flags = BRANCH_EXCEPTION_RETURN;
		return false;
	case MARK_GAP:
		return stop(pending, (uint32_t)mark->value, done);
	case MARK_PAUSE: /* as in perf, a branch out of an address filter has no target */
		return stop(pending,
			    branch_is_exception(pending->flags) ? (uint32_t)mark->value : 0, done);
	case MARK_NO_PATH:
		return stop(pending, 0, done);
	case MARK_TRANSACTION:
		return mark->detail == TRANSACTION_FAIL && stop(pending, 0, done);
	case MARK_HANDOFF:
		*pending = PENDING_STOPPED;
		return false;
	default:
		return false;
	}
}
