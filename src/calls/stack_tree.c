#include "calls/stack_tree.h"

#define SHORTCUT_BITS 15

/* Just below a size at which the table would grow. */
#define MAX_NODES ((size_t)2000000)

/* Saves a search of the table at nearly every call. A frame's tag is its node. */
struct stack_shortcut {
	uint32_t parent, function, node;
};

static uint32_t child_of(const struct calls *calls, uint32_t parent, uint32_t function)
{
	struct stack_tree *tree = calls->state;
	struct stack_node_key key = { parent, function_at(&calls->functions, function)->name_id };
	struct stack_node *node = table_get(&tree->nodes, &key);

	node->function = node->function ?: function;
	return (uint32_t)(node - stack_node_at(tree, 0));
}

static void plant_root(struct stack_tree *tree)
{
	tree->nodes = TABLE(struct stack_node, key);
	table_get(&tree->nodes, &(struct stack_node_key){ 0, UINT32_MAX });
	memset(tree->shortcuts, 0, sizeof(*tree->shortcuts) << SHORTCUT_BITS);
}

void stack_tree_start(struct calls *calls)
{
	struct stack_tree *tree = calls->state = xcalloc(1, sizeof(*tree));

	tree->shortcuts = xcalloc((size_t)1 << SHORTCUT_BITS, sizeof(*tree->shortcuts));
	tree->limit = MAX_NODES;
	plant_root(tree);
}

void stack_tree_free(struct stack_tree *tree)
{
	table_free(&tree->nodes);
	free(tree->shortcuts);
	free(tree);
}

/* A stack's tag is the weight that it has been charged for. */
static inline void charge(const struct calls *calls, struct stack *stack, uint32_t node)
{
	uint64_t weight = calls->weight == WEIGHT_INSTRUCTIONS ? stack->clock.instructions
			  : calls->weight == WEIGHT_CYCLES     ? stack->clock.cycles
							       : stack->clock.running;

	stack_node_at(calls->state, node)->weight += weight - stack->tag;
	stack->tag = weight;
}

void stack_tree_enter(void *self, struct stack *stack)
{
	const struct calls *calls = self;
	const struct stack_tree *tree = calls->state;
	struct stack_frame *frame = vec_last(&stack->frames);
	uint32_t parent = stack->frames.count > 1 ? frame[-1].tag : 0;
	uint64_t hash = ((uint64_t)parent << 32 | frame->function) * UINT64_C(0x9e3779b97f4a7c15);
	struct stack_shortcut *known = &tree->shortcuts[hash >> (64 - SHORTCUT_BITS)];

	charge(calls, stack, parent);
	if (unlikely(stack->frames.count > calls->max_depth)) {
		frame->tag = parent;
		return;
	}
	if (unlikely(known->parent != parent || known->function != frame->function))
		*known = (struct stack_shortcut){ parent, frame->function,
						  child_of(calls, parent, frame->function) };
	frame->tag = known->node;
}

void stack_tree_leave(void *self, struct stack *stack)
{
	charge(self, stack, vec_last(&stack->frames)->tag);
}

/* Instructions with no path, and cycles with no instruction, are in no function. */
void stack_tree_mark(void *self, UNUSED const struct track *track, const struct mark *mark)
{
	struct calls *calls = self;
	struct stack_tree *tree = calls->state;
	const struct share *share = &calls->reader.sharer.now;

	tree->losses += mark->kind == MARK_GAP && mark->detail != GAP_FILTERED;
	if (mark->kind != MARK_NO_PATH && mark->kind != MARK_CYCLES)
		return;

	uint64_t weight = calls->weight == WEIGHT_CYCLES ? share->cycles
			  : calls->weight == WEIGHT_TIME ? share->duration
			  : mark->kind == MARK_NO_PATH	 ? mark->value
							 : 0;

	if (weight) {
		const struct image_record *none = call_reader_catalog(&calls->reader)->images.items;
		uint32_t node =
			child_of(calls, 0, functions_add(&calls->functions, none, "[unknown]", ""));

		stack_node_at(tree, node)->weight += weight;
	}
}

uint64_t *stack_tree_totals(const struct stack_tree *tree)
{
	uint64_t *totals = xcalloc(tree->nodes.count, sizeof(*totals));

	for (uint32_t number = (uint32_t)tree->nodes.count; number--;) {
		const struct stack_node *node = stack_node_at(tree, number);

		totals[number] += node->weight;
		totals[node->key.parent] += number ? totals[number] : 0;
	}
	return totals;
}

static void find_nodes(const struct calls *calls, struct stack *stack)
{
	uint32_t node = 0;

	for (size_t i = 0; i < stack->frames.count; i++) {
		struct stack_frame *frame = &stack->frames.items[i];

		frame->tag = node =
			i < calls->max_depth ? child_of(calls, node, frame->function) : node;
	}
}

void stack_tree_prune(struct calls *calls, uint64_t least)
{
	struct stack_tree *tree = calls->state;
	struct stack_tree old = *tree;

	/* Once a node has moved, its entry here is its new number. */
	autofree uint64_t *totals = stack_tree_totals(tree);

	plant_root(tree);
	totals[0] = 0;
	for (uint32_t number = 1; least != UINT64_MAX && number < old.nodes.count; number++) {
		const struct stack_node *node = stack_node_at(&old, number);
		uint32_t parent = (uint32_t)totals[node->key.parent];

		totals[number] =
			totals[number] < least ? parent : child_of(calls, parent, node->function);
		stack_node_at(tree, (uint32_t)totals[number])->weight += node->weight;
	}
	table_free(&old.nodes);
	thread_table_each(struct stack, stack, &calls->reader.stacks.threads)
		find_nodes(calls, stack);
	vec_each(stack, &calls->reader.stacks.parked)
		find_nodes(calls, stack);
	tree->limit = MAX(MAX_NODES, 2 * tree->nodes.count);
}

static int compare_siblings(const void *a, const void *b, void *self)
{
	const struct calls *calls = self;
	const struct stack_node *left = stack_node_at(calls->state, *(const uint32_t *)a);
	const struct stack_node *right = stack_node_at(calls->state, *(const uint32_t *)b);

	return COMPARE(left->key.parent, right->key.parent)
		       ?: strcmp(function_name(&calls->functions, left->function),
				 function_name(&calls->functions, right->function));
}

uint32_t *stack_tree_order(const struct calls *calls)
{
	const struct stack_tree *tree = calls->state;
	uint32_t count = (uint32_t)tree->nodes.count;
	uint32_t *order = xcalloc(count, sizeof(*order));
	autofree uint32_t *first_child = xcalloc(count, sizeof(*first_child));
	autofree uint32_t *next_sibling = xcalloc(count, sizeof(*next_sibling));

	for (uint32_t i = 1; i < count; i++)
		order[i - 1] = i;
	qsort_r(order, count - 1, sizeof(*order), compare_siblings, (void *)calls);
	for (uint32_t i = count - 1; i--;) {
		uint32_t *first = &first_child[stack_node_at(tree, order[i])->key.parent];

		next_sibling[order[i]] = *first;
		*first = order[i];
	}
	for (uint32_t i = 0, at = 0; i < count - 1; i++) {
		uint32_t next = first_child[at];

		for (; !next; at = stack_node_at(tree, at)->key.parent)
			next = next_sibling[at];
		order[i] = at = next;
	}
	return order;
}
