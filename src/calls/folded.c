/* Folded stacks: a line for each node of the stack tree that has a weight of its own. */
#include "calls/stack_tree.h"

/* The format has no escapes. Rust's array types hold semicolons. */
static void append_name(byte_vec *path, const char *name)
{
	for (; *name; name++)
		vec_push(path, *name == ';' ? ':' : (uint8_t)*name);
}

static void write_stacks(struct calls *calls)
{
	const struct stack_tree *tree = calls->state;
	autofree uint32_t *order = stack_tree_order(calls);
	autofree size_t *lengths = xcalloc(tree->nodes.count, sizeof(*lengths));
	byte_vec path = { 0 };

	for (size_t i = 0; i + 1 < tree->nodes.count && !calls->out->error; i++) {
		const struct stack_node *node = stack_node_at(tree, order[i]);

		path.count = lengths[node->key.parent];
		append_name(&path, calls_printable_name(calls, node->function));
		if (node->weight) {
			output_write(calls->out, path.items, path.count);
			output_printf(calls->out, " %" PRIu64 "\n", node->weight);
		}
		vec_push(&path, ';');
		lengths[order[i]] = path.count;
	}
	vec_free(&path);
}

/* Readers of the format add up the lines of one stack. */
static void tidy(struct calls *calls)
{
	if (!stack_tree_is_full(calls->state))
		return;
	write_stacks(calls);
	stack_tree_prune(calls, UINT64_MAX);
}

static void finish(struct calls *calls)
{
	struct stack_tree *tree = calls->state;

	write_stacks(calls);
	if (tree->losses && calls->weight != WEIGHT_INSTRUCTIONS)
		warn_user("the trace has %" PRIu64 " gaps, and the weights of the stacks next to "
			  "them are not exact",
			  tree->losses);
	stack_tree_free(tree);
}

const struct calls_format calls_folded = {
	.shows_no_times = true,
	.visitor = { .frames = { stack_tree_enter, stack_tree_leave }, .mark = stack_tree_mark },
	.start = stack_tree_start,
	.tidy = tidy,
	.finish = finish,
};
