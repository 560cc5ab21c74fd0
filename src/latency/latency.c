#include "latency/latency.h"

#define MAX_BARS 20

void latency_init(struct latency *latency)
{
	distribution_init(&latency->distribution);
}

void latency_free(struct latency *latency)
{
	functions_free(&latency->functions);
	vec_free(&latency->rows);
	vec_free(&latency->slowest);
	vec_free(&latency->histogram);
	distribution_free(&latency->distribution);
}

/* Rows lie in the order of the functions' name IDs until latency_finish(). */
static struct function_latency *row_of(struct latency *latency, uint32_t id)
{
	const struct stack_function *function = function_at(&latency->functions, id);
	struct function_latency *row = vec_at(&latency->rows, function->name_id);
	const char *wanted = latency->options.function;

	if (unlikely(!row->function)) {
		row->function = id;
		row->is_wanted = !wanted || strcmp(wanted, function->key.name) == 0 ||
				 strcmp(wanted, function->linkage_name) == 0;
	}
	return row;
}

static inline void add_value(struct latency *latency, struct function_latency *row,
			     const struct slow_call *call, enum weight weight)
{
	struct call_figures *figures = &row->figures[!call->returned][weight];
	size_t series =
		((size_t)(row - latency->rows.items) * 2 + !call->returned) * WEIGHT_COUNT + weight;
	uint64_t value = call->took[weight];
	struct error *error = distribution_add(&latency->distribution, series, value);

	if (unlikely(error))
		latency->error = error_first(latency->error, error);
	if (unlikely(value > figures->max || !figures->calls)) {
		figures->max = value;
		figures->slowest = call->number;
	}
	figures->calls++;
}

static bool is_faster(const struct slow_call *a, const struct slow_call *b)
{
	return a->rank != b->rank ? a->rank < b->rank : a->number > b->number;
}

/* Keeps the slowest in a heap, whose first is the fastest of them. */
static void rank_call(struct latency *latency, const struct slow_call *call)
{
	if (latency->slowest.count < latency->options.slowest)
		heap_push(&latency->slowest, *call, is_faster);
	else if (latency->slowest.count && is_faster(latency->slowest.items, call))
		heap_replace(&latency->slowest, *call, is_faster);
}

static void leave(void *self, struct stack *stack)
{
	struct latency *latency = self;
	const struct stack_frame *frame = vec_last(&stack->frames);

	if (!frame->number)
		return;

	struct function_latency *row = row_of(latency, frame->function);

	if (!row->is_wanted)
		return;

	const struct stack_clock *start = &frame->start, *end = &stack->clock;
	struct slow_call call = {
		.number = frame->number,
		.start_time = start->time,
		.took = { end->instructions - start->instructions, end->cycles - start->cycles,
			  end->time - start->time },
		.running = end->running - start->running,
		.tid = stack->tid,
		.has_gap = frame_has_gap(stack, frame),
		.returned = frame->returned,
	};

	row->calls++;
	row->with_gap += call.has_gap;
	row->unfinished += !call.returned;
#pragma GCC unroll 3
	for (enum weight weight = 0; weight < WEIGHT_COUNT; weight++)
		if (latency->known[weight])
			add_value(latency, row, &call, weight);
	if (latency->options.function) {
		call.rank = call.took[latency->options.weight];
		rank_call(latency, &call);
	}
}

static struct error *begin(void *self, uint32_t stages)
{
	static const struct call_visitor visitor = { .frames = { .leave = leave } };
	static const struct call_options options = { .tail_calls = true,
						     .cycles = true,
						     .time = true };
	struct latency *latency = self;

	call_reader_init(&latency->reader, stages, &options, &latency->functions, &visitor,
			 latency);
	latency->has_flow = false;
	return NULL;
}

static struct error *choose_weights(struct latency *latency)
{
	const struct catalog *catalog = call_reader_catalog(&latency->reader);

	for (enum weight weight = 0; weight < WEIGHT_COUNT; weight++) {
		latency->known[weight] = weight_is_known(catalog, weight);
		if (latency->known[weight] && !latency->options.has_weight)
			latency->options.weight = weight;
	}
	latency->has_flow = latency->options.has_weight = true;
	return weight_check(catalog, latency->options.weight);
}

static struct error *take_error(struct latency *latency)
{
	struct error *error = latency->error;

	latency->error = NULL;
	return error;
}

static struct error *take_frame(void *self, const struct frame *frame, const struct record *record)
{
	struct latency *latency = self;

	if (frame_is_flow(frame->type) && !latency->has_flow)
		TRY(choose_weights(latency));
	TRY(call_reader_add(&latency->reader, frame, record));
	return take_error(latency);
}

static struct error *end(void *self, UNUSED enum status status)
{
	struct latency *latency = self;

	call_reader_free(&latency->reader);
	return take_error(latency);
}

const struct stream_handler latency_handler = {
	.needs = STAGE_SYMBOLIZE,
	.begin = begin,
	.frame = take_frame,
	.end = end,
};

/* The last value of the bar that holds `value`, where an octave has 1 << `precision` bars. */
static uint64_t bar_high(uint64_t value, unsigned precision)
{
	unsigned bits = value ? 64 - (unsigned)__builtin_clzll(value) : 0;

	return bits > precision + 1 ? value | ((UINT64_C(1) << (bits - precision - 1)) - 1) : value;
}

/* Lays out the finest bars that reach from the least value to the greatest, and are few enough. */
static void lay_out_histogram(struct latency *latency, const struct call_figures *figures)
{
	for (unsigned precision = 64; precision--;) {
		latency->histogram.count = 0;
		for (uint64_t low = figures->min;
		     !precision || latency->histogram.count < MAX_BARS;) {
			uint64_t high = MIN(bar_high(low, precision), figures->max);

			vec_push(&latency->histogram, (struct histogram_bar){ low, high, 0 });
			if (high == figures->max)
				return;
			low = high + 1;
		}
	}
}

static void add_to_histogram(struct latency *latency, const struct value_count *next)
{
	struct histogram_bar *bars = latency->histogram.items;

	bars[PARTITION_POINT(i, latency->histogram.count - 1, bars[i].high < next->key.value)]
		.calls += next->count;
}

/* A percentile is the least value that at least that share of the calls did not pass. */
static struct error *complete_figures(struct latency *latency)
{
	const struct call_figures *shown = NULL; /* in the histogram */
	uint64_t series = UINT64_MAX, seen = 0;
	struct value_count next;

	for (;;) {
		TRY(distribution_next(&latency->distribution, &next));
		if (!next.count)
			return NULL;

		struct function_latency *row =
			&latency->rows.items[next.key.series / WEIGHT_COUNT / 2];
		struct call_figures *figures = &row->figures[next.key.series / WEIGHT_COUNT % 2]
							    [next.key.series % WEIGHT_COUNT];

		if (next.key.series != series) {
			series = next.key.series;
			seen = 0;
			figures->min = next.key.value;
		}
		figures->total = add_saturating(figures->total, next.key.value * next.count);
		if (seen < figures->calls - figures->calls / 2)
			figures->median = next.key.value;
		if (seen < figures->calls - figures->calls / 100)
			figures->p99 = next.key.value;
		seen += next.count;
		if (!shown && latency->options.function &&
		    figures == &latency_figures(row)[latency->options.weight])
			lay_out_histogram(latency, shown = figures);
		if (figures == shown)
			add_to_histogram(latency, &next);
	}
}

static int compare_rows(const void *left, const void *right, void *self)
{
	const struct latency *latency = self;
	const struct function_latency *a = left, *b = right;
	enum weight weight = latency->options.weight;

	return COMPARE(latency_figures(b)[weight].total, latency_figures(a)[weight].total)
		       ?: strcmp(function_name(&latency->functions, a->function),
				 function_name(&latency->functions, b->function));
}

static int compare_calls(const void *a, const void *b)
{
	return is_faster(a, b) - is_faster(b, a);
}

struct error *latency_finish(struct latency *latency)
{
	size_t kept = 0;

	TRY(distribution_sort(&latency->distribution));
	TRY(complete_figures(latency));
	vec_each(row, &latency->rows)
		if (row->calls)
			latency->rows.items[kept++] = *row;
	latency->rows.count = kept;
	if (kept)
		qsort_r(latency->rows.items, kept, sizeof(*latency->rows.items), compare_rows,
			latency);
	vec_sort(&latency->slowest, compare_calls);
	return NULL;
}
