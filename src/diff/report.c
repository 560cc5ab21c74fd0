/* cs-diff's result, as text for people and as JSON for scripts. */
#include "base/json.h"
#include "base/text.h"
#include "diff/diff.h"

static const char *const run_names[] = { "a", "b" };

/* As function+0xOFFSET, or binary+0xOFFSET with no symbol. */
static char *site_name(const struct branch_site *site)
{
	return xasprintf("%s+0x%" PRIx64,
			 *site->key.function ? site->key.function : site->key.binary,
			 site->key.offset);
}

static void write_printable(struct output *out, const char *before, const char *name)
{
	autofree char *text = text_printable(name);

	output_printf(out, "%s%s", before, text);
}

static void write_turn(const struct diff *diff, const char *label, uint32_t turn,
		       struct output *out)
{
	output_printf(out, "  %-6s", label);
	if (!turn) {
		output_printf(out, "ends\n");
		return;
	}

	const struct branch_site *site = comparison_site(&diff->comparison, turn);
	autofree char *name = site_name(site);

	write_printable(out, "", name);
	if (*site->file) {
		write_printable(out, " at ", site->file);
		output_printf(out, ":%u", site->line);
	}
	output_printf(out, "%s\n",
		      !site->is_conditional ? ""
		      : turn & 1	    ? ", taken"
					    : ", not taken");
}

static void write_divergence(const struct diff *diff, size_t index, struct output *out)
{
	const struct thread_path *path = diff->comparison.paths.items[index];
	const struct divergence *divergence = &path->divergence;

	output_printf(out, "thread %zu (TID %d and %d)%s parts ways after %" PRIu64 " branch%s%s\n",
		      index / 2 + 1, path->tids[0], path->tids[1],
		      index % 2 ? " in the kernel" : "", divergence->shared,
		      divergence->shared == 1 ? "" : "es",
		      divergence->after_gap ? " and a gap, which may be why" : "");
	vec_each(function, &divergence->stack)
		write_printable(out, function == divergence->stack.items ? "  in    " : " > ",
				function_name(&diff->functions, *function));
	if (divergence->stack.count)
		output_printf(out, "\n");
	if (divergence->last && divergence->turns[0] / 2 != divergence->turns[1] / 2)
		write_turn(diff, "after", divergence->last, out);
	write_turn(diff, "A", divergence->turns[0], out);
	write_turn(diff, "B", divergence->turns[1], out);
	output_printf(out, "\n");
}

static void write_costs(const struct diff *diff, const struct function_cost costs[2], bool has_gap,
			const char *name, struct output *out)
{
	uint64_t a = costs[0].spent[diff->weight], b = costs[1].spent[diff->weight];
	const char *mark = has_gap ? "~" : "";
	autofree char *first = xasprintf("%s%" PRIu64, mark, a);
	autofree char *second = xasprintf("%s%" PRIu64, mark, b);
	autofree char *change = xasprintf("%s%s%" PRIu64, mark,
					  a == b  ? ""
					  : a < b ? "+"
						  : "-",
					  MAX(a, b) - MIN(a, b));

	output_printf(out, "%12s %12s %12s %9" PRIu64 " %9" PRIu64, first, second, change,
		      costs[0].calls, costs[1].calls);
	write_printable(out, "  ", name);
	output_printf(out, "\n");
}

void diff_write_text(const struct diff *diff, struct output *out)
{
	bool has_gap = false;

	for (size_t i = 0; i < diff->comparison.paths.count; i++) {
		if (diff->comparison.paths.items[i]->has_diverged)
			write_divergence(diff, i, out);
		has_gap |= diff->comparison.paths.items[i]->has_gap;
	}
	if (!diff->rows.count)
		return;
	output_printf(out, "%38s %19s\n%12s %12s %12s %9s %9s  function\n",
		      diff->weight == WEIGHT_TIME ? "time (ns)" : weight_names[diff->weight],
		      "calls", "A", "B", "change", "A", "B");
	vec_each(row, &diff->rows)
		write_costs(diff, row->costs, row->has_gap,
			    function_name(&diff->functions, row->function), out);
	write_costs(diff, diff->totals, has_gap, "(all functions)", out);
}

static json_t *count_json(uint64_t value)
{
	return json_integer((json_int_t)MIN(value, INT64_MAX));
}

static json_t *turn_json(const struct diff *diff, uint32_t turn)
{
	if (!turn)
		return json_null();

	const struct branch_site *site = comparison_site(&diff->comparison, turn);
	autofree char *name = site_name(site);
	json_t *object = json_pack("{sososb}", "branch", json_name(name), "binary",
				   json_name(site->key.binary), "taken", turn & 1);

	if (*site->file) {
		json_object_set_new(object, "file", json_name(site->file));
		json_object_set_new(object, "line", count_json(site->line));
	}
	return object;
}

static json_t *divergence_json(const struct diff *diff, size_t index)
{
	const struct thread_path *path = diff->comparison.paths.items[index];
	const struct divergence *divergence = &path->divergence;
	json_t *stack = json_array();

	vec_each(function, &divergence->stack)
		json_array_append_new(stack, json_name(function_name(&diff->functions, *function)));
	return json_pack("{ss so s[ii] sb so sb so so so so}", "type", "divergence", "thread",
			 count_json(index / 2 + 1), "tids", path->tids[0], path->tids[1], "kernel",
			 index % 2 != 0, "branches", count_json(divergence->shared), "exact",
			 !divergence->after_gap, "stack", stack, "after",
			 turn_json(diff, divergence->last), "a",
			 turn_json(diff, divergence->turns[0]), "b",
			 turn_json(diff, divergence->turns[1]));
}

static json_t *row_json(const struct diff *diff, const struct function_difference *row)
{
	const struct stack_function *function = function_at(&diff->functions, row->function);
	json_t *line = json_pack("{ss so so sb}", "type", "function", "function",
				 json_name(function->key.name), "binary",
				 json_name(function->key.binary), "exact", !row->has_gap);

	for (unsigned run = 0; run < 2; run++) {
		json_t *cost = json_pack("{so}", "calls", count_json(row->costs[run].calls));

		for (enum weight weight = 0; weight < WEIGHT_COUNT; weight++)
			if (diff->known[weight])
				json_object_set_new(cost, weight_names[weight],
						    count_json(row->costs[run].spent[weight]));
		json_object_set_new(line, run_names[run], cost);
	}
	return line;
}

void diff_write_json(const struct diff *diff, struct output *out)
{
	for (size_t i = 0; i < diff->comparison.paths.count; i++)
		if (diff->comparison.paths.items[i]->has_diverged)
			json_write_line(out, divergence_json(diff, i));
	vec_each(row, &diff->rows)
		json_write_line(out, row_json(diff, row));
}
