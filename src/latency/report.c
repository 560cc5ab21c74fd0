/* cs-latency's result, as text for people and as JSON for scripts. */
#include "base/json.h"
#include "base/text.h"
#include "latency/latency.h"

#define BAR_WIDTH 40

static const char *const weight_titles[] = { "instructions", "cycles", "time (ns)" };

static const char *name_of(const struct latency *latency, const struct function_latency *row)
{
	return function_name(&latency->functions, row->function);
}

/* A "~" stands before each figure that is not exact. */
static void write_figure(struct output *out, int width, uint64_t value, bool exact)
{
	autofree char *text = xasprintf("%s%" PRIu64, exact ? "" : "~", value);

	output_printf(out, " %*s", width, text);
}

static void write_row(const struct latency *latency, const struct function_latency *row,
		      struct output *out)
{
	autofree char *name = text_printable(name_of(latency, row));

	output_printf(out, "%s: %" PRIu64 " call%s", name, row->calls, row->calls == 1 ? "" : "s");
	if (row->unfinished)
		output_printf(out, ", %" PRIu64 " unfinished", row->unfinished);
	if (row->with_gap)
		output_printf(out, ", %" PRIu64 " with a gap", row->with_gap);
	output_printf(out, "\n");
	for (enum weight weight = 0; weight < WEIGHT_COUNT; weight++) {
		const struct call_figures *figures = &latency_figures(row)[weight];
		const uint64_t values[] = { figures->min, figures->median, figures->p99,
					    figures->max };

		if (!figures->calls)
			continue;
		output_printf(out, "  %-12s", weight_titles[weight]);
		for (size_t i = 0; i < ARRAY_SIZE(values); i++)
			write_figure(out, 10, values[i], latency_is_exact(row));
		write_figure(out, 12, figures->total, latency_is_exact(row));
		output_printf(out, " %8" PRIu64 "\n", figures->slowest);
	}
}

static void write_histogram(const struct latency *latency, struct output *out)
{
	static const char marks[BAR_WIDTH + 1] = "########################################";
	uint64_t most = 1;

	vec_each(bar, &latency->histogram)
		most = MAX(most, bar->calls);
	output_printf(out, "\n%24s %10s\n", weight_titles[latency->options.weight], "calls");
	vec_each(bar, &latency->histogram) {
		int width = bar->calls ? 1 + (int)share_of(BAR_WIDTH - 1, bar->calls, most) : 0;

		output_printf(out, "%10" PRIu64 " .. %10" PRIu64 " %10" PRIu64 "%s%.*s\n", bar->low,
			      bar->high, bar->calls, width ? " " : "", width, marks);
	}
}

static void write_slowest(const struct latency *latency, struct output *out)
{
	const struct call_figures *figures = latency_figures(latency->rows.items);
	bool has_time = figures[WEIGHT_TIME].calls;

	output_printf(out, "\n%12s %8s", "slowest call", "tid");
	for (enum weight weight = 0; weight < WEIGHT_COUNT; weight++)
		if (figures[weight].calls)
			output_printf(out, " %12s", weight_titles[weight]);
	output_printf(out, "%s\n", has_time ? "  traced (ns)  began at" : "");
	vec_each(call, &latency->slowest) {
		bool exact = call->returned && !call->has_gap;

		output_printf(out, "%12" PRIu64 " %8d", call->number, call->tid);
		for (enum weight weight = 0; weight < WEIGHT_COUNT; weight++)
			if (figures[weight].calls)
				write_figure(out, 12, call->took[weight], exact);
		if (has_time) {
			write_figure(out, 12, call->running, exact);
			output_printf(out, "  %" PRIu64 ".%09" PRIu64,
				      call->start_time / NS_PER_SECOND,
				      call->start_time % NS_PER_SECOND);
		}
		output_printf(out, "%s%s\n", call->returned ? "" : "  unfinished",
			      call->has_gap ? "  gap" : "");
	}
}

void latency_write_text(const struct latency *latency, struct output *out)
{
	if (!latency->rows.count)
		return;
	output_printf(out, "%14s %10s %10s %10s %10s %12s %8s\n", "", "min", "median", "p99", "max",
		      "total", "slowest");
	vec_each(row, &latency->rows)
		write_row(latency, row, out);
	if (latency->histogram.count)
		write_histogram(latency, out);
	if (latency->slowest.count)
		write_slowest(latency, out);
}

static void set_count(json_t *object, const char *key, uint64_t value)
{
	json_object_set_new(object, key, json_integer((json_int_t)MIN(value, INT64_MAX)));
}

static json_t *figures_json(const struct call_figures *figures)
{
	json_t *object = json_object();

	set_count(object, "min", figures->min);
	set_count(object, "median", figures->median);
	set_count(object, "p99", figures->p99);
	set_count(object, "max", figures->max);
	set_count(object, "total", figures->total);
	set_count(object, "slowest", figures->slowest);
	return object;
}

static json_t *histogram_json(const struct latency *latency)
{
	json_t *bars = json_array();

	vec_each(bar, &latency->histogram) {
		json_t *object = json_object();

		set_count(object, "low", bar->low);
		set_count(object, "high", bar->high);
		set_count(object, "calls", bar->calls);
		json_array_append_new(bars, object);
	}
	return bars;
}

static json_t *slowest_json(const struct latency *latency, const struct call_figures *figures)
{
	json_t *calls = json_array();

	vec_each(call, &latency->slowest) {
		json_t *object = json_pack("{sisbsb}", "tid", call->tid, "returned", call->returned,
					   "exact", call->returned && !call->has_gap);

		set_count(object, "call", call->number);
		for (enum weight weight = 0; weight < WEIGHT_COUNT; weight++)
			if (figures[weight].calls)
				set_count(object, weight_names[weight], call->took[weight]);
		if (figures[WEIGHT_TIME].calls) {
			set_count(object, "traced_time", call->running);
			set_count(object, "start", call->start_time);
		}
		json_array_append_new(calls, object);
	}
	return calls;
}

void latency_write_json(const struct latency *latency, struct output *out)
{
	vec_each(row, &latency->rows) {
		const struct call_figures *figures = latency_figures(row);
		const char *binary = function_at(&latency->functions, row->function)->key.binary;
		json_t *line =
			json_pack("{sososb}", "function", json_name(name_of(latency, row)),
				  "binary", json_name(binary), "exact", latency_is_exact(row));

		set_count(line, "calls", row->calls);
		set_count(line, "unfinished", row->unfinished);
		set_count(line, "with_gap", row->with_gap);
		for (enum weight weight = 0; weight < WEIGHT_COUNT; weight++)
			if (figures[weight].calls)
				json_object_set_new(line, weight_names[weight],
						    figures_json(&figures[weight]));
		if (latency->options.function) {
			json_object_set_new(line, "weight",
					    json_string(weight_names[latency->options.weight]));
			json_object_set_new(line, "histogram", histogram_json(latency));
			json_object_set_new(line, "slowest", slowest_json(latency, figures));
		}
		json_write_line(out, line);
	}
}
