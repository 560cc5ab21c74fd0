/* Each thread's stack where its trace ends, innermost frame first. */
#include "base/json.h"
#include "base/text.h"
#include "calls/calls.h"
#include "flow/disasm.h"

/* A line of a backtrace: a function, or one that was inlined into the next line's. */
struct backtrace_row {
	const char *function, *binary;
	struct site site;
	bool has_site;
	uint64_t offset; /* in the function; UINT64_MAX where it has no symbol or was inlined */
	const struct line_record *line;
	bool inlined;
	bool tail_call; /* it jumped to the row before, and is not on the machine's stack */
	const char *interrupted; /* by an exception or signal, or NULL */
	size_t repeats;		 /* further frames just like it */
};

typedef VEC(struct backtrace_row) backtrace_rows;

static const char *interruption(const struct stack_frame *callee)
{
	if (callee->origin == ENTRY_EXCEPTION)
		return calls_exception_name(callee->cause);
	return callee->origin == ENTRY_SIGNAL ? "signal" : NULL;
}

/* `row` has all that is known of the frame but its lines. */
static void add_rows(const struct catalog *catalog, backtrace_rows *rows, struct backtrace_row row)
{
	const struct symbol_record *symbol = &catalog->symbols.items[row.site.names.symbol];
	const struct line_record *line = &catalog->lines.items[row.site.names.line];

	for (; line->caller; line = &catalog->lines.items[line->caller]) {
		struct backtrace_row inlined = row;

		inlined.function = *line->function ? line->function : "[unknown]";
		inlined.line = line;
		inlined.inlined = true;
		vec_push(rows, inlined);
		row.interrupted = NULL;
		row.tail_call = false;
	}
	row.line = line;
	if (*symbol->name)
		row.function = symbol->name;
	if (*symbol->name && !symbol->unnamed)
		row.offset = row.site.offset - symbol->offset;
	vec_push(rows, row);
}

static bool repeats(const struct stack_frame *frame, const struct stack_frame *callee)
{
	return callee && frame->function == callee->function && frame->origin == ENTRY_CALL &&
	       callee->origin == ENTRY_CALL && frame->return_address == callee->return_address;
}

static backtrace_rows find_rows(const struct calls *calls, const struct stack *stack)
{
	const struct catalog *catalog = call_reader_catalog(&calls->reader);
	const struct stack_frame *callee = NULL, *before = NULL;
	backtrace_rows rows = { 0 };

	for (size_t i = stack->frames.count; i-- && rows.count <= calls->max_depth;) {
		const struct stack_frame *frame = &stack->frames.items[i];
		const struct stack_function *function =
			function_at(&calls->functions, frame->function);

		/* The symbol of its address names a cold part. */
		if (frame->entry == ENTRY_PART)
			continue;

		struct place place = callee ? callee->caller : stack->pending.from;

		if (callee && repeats(callee, before))
			vec_last(&rows)->repeats++;
		else
			add_rows(catalog, &rows,
				 (struct backtrace_row){
					 .function = function->key.name,
					 .binary = function->key.binary,
					 .site = place_site(catalog, place),
					 .has_site = place_is_known(place),
					 .offset = UINT64_MAX,
					 .tail_call = callee && callee->depth == frame->depth,
					 .interrupted = callee ? interruption(callee) : NULL });
		before = callee;
		callee = frame;
	}
	rows.count = MIN(rows.count, calls->max_depth);
	return rows;
}

/* The exception that the thread's trace ends in, or NULL. */
static const char *last_exception(const struct stack *stack)
{
	unsigned flags = stack->pending.flags;

	return branch_is_exception(flags) ? calls_exception_name(flags & BRANCH_KIND) : NULL;
}

static bool is_in_fault(const struct stack *stack)
{
	vec_each(frame, &stack->frames)
		if (frame->origin == ENTRY_EXCEPTION && frame->cause == BRANCH_FAULT)
			return true;
	return stack->pending.flags == BRANCH_FAULT;
}

/* The row's instruction, if it is the last or one that an exception stopped at; or NULL. */
static char *instruction_of(struct calls *calls, const backtrace_rows *rows,
			    const struct backtrace_row *row)
{
	if (!row->site.size || (row != rows->items && !row->interrupted))
		return NULL;
	return disassemble(calls->state, &row->site, 0);
}

static void write_row(struct calls *calls, const backtrace_rows *rows, size_t index, size_t number)
{
	const struct backtrace_row *row = &rows->items[index];
	autofree char *function = text_printable(row->function);
	autofree char *binary = text_printable(row->binary);
	autofree char *file = text_printable(row->line->file);
	autofree char *instruction = instruction_of(calls, rows, row);
	struct output *out = calls->out;

	if (row->interrupted)
		output_printf(out, "     <%s>\n", row->interrupted);
	output_printf(out, "#%-3zu ", number);
	if (row->has_site)
		output_printf(out, "0x%016" PRIx64 " %s", row->site.address, function);
	else
		output_printf(out, "%18s %s", "", function);
	if (row->offset != UINT64_MAX)
		output_printf(out, "+0x%" PRIx64, row->offset);
	if (*file)
		output_printf(out, " at %s:%u", file, row->line->number);
	output_printf(out, " (%s)%s%s\n", binary, row->inlined ? " (inlined)" : "",
		      row->tail_call ? " (tail call)" : "");
	if (instruction)
		output_printf(out, "%24s=> %s\n", "", instruction);
	if (row->repeats)
		output_printf(out, "     ... %zu more frames like it\n", row->repeats);
}

static void write_text(struct calls *calls, const struct stack *stack, const backtrace_rows *rows)
{
	const struct catalog *catalog = call_reader_catalog(&calls->reader);
	autofree char *thread = calls_thread_name(calls, stack);
	autofree char *name = text_printable(thread);
	int32_t cpu = catalog->sources.items[stack->source].cpu;
	struct output *out = calls->out;

	output_printf(out, "Thread %d (%s)", stack->tid, name);
	if (cpu >= 0)
		output_printf(out, " on CPU %d", cpu);
	if (catalog->timebase.timebase != TIMEBASE_NONE)
		output_printf(out, " at %" PRIu64 ".%09" PRIu64, stack->clock.time / NS_PER_SECOND,
			      stack->clock.time % NS_PER_SECOND);
	output_printf(out, "%s:\n", stack->lost ? ", before a gap in its trace" : "");
	if (last_exception(stack))
		output_printf(out, "     <%s>\n", last_exception(stack));
	for (size_t i = 0, number = 0; i < rows->count; number += 1 + rows->items[i++].repeats)
		write_row(calls, rows, i, number);
	output_printf(out, "\n");
}

static json_t *json_hex(uint64_t value, bool known)
{
	return known ? json_sprintf("0x%" PRIx64, value) : json_null();
}

static json_t *row_json(struct calls *calls, const backtrace_rows *rows,
			const struct backtrace_row *row)
{
	autofree char *instruction = instruction_of(calls, rows, row);
	bool has_line = *row->line->file;

	return json_pack("{so so so so so so sb sb ss? ss? sI}", "function",
			 json_name(row->function), "binary", json_name(row->binary), "address",
			 json_hex(row->site.address, row->has_site), "offset",
			 json_hex(row->offset, row->offset != UINT64_MAX), "file",
			 has_line ? json_name(row->line->file) : json_null(), "line",
			 has_line ? json_integer(row->line->number) : json_null(), "inlined",
			 row->inlined, "tail_call", row->tail_call, "interrupted_by",
			 row->interrupted, "instruction", instruction, "repeats",
			 (json_int_t)row->repeats);
}

/* The frames are written one by one, since they can be many. */
static void write_json(struct calls *calls, const struct stack *stack, const backtrace_rows *rows)
{
	const struct catalog *catalog = call_reader_catalog(&calls->reader);
	autofree char *thread = calls_thread_name(calls, stack);
	autofree char *name = json_quoted(thread);
	autofree char *exception =
		last_exception(stack) ? json_quoted(last_exception(stack)) : NULL;

	output_printf(calls->out,
		      "{\"pid\":%d,\"tid\":%d,\"comm\":%s,\"cpu\":%d,\"time\":%" PRIu64
		      ",\"exception\":%s,\"gap\":%s,\"frames\":[",
		      stack->pid, stack->tid, name, catalog->sources.items[stack->source].cpu,
		      stack->clock.time, exception ?: "null", stack->lost ? "true" : "false");
	vec_each(row, rows) {
		json_t *value = must_have(row_json(calls, rows, row));
		autofree char *text =
			must_have(json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII));

		output_printf(calls->out, "%s%s", row == rows->items ? "" : ",", text);
		json_decref(value);
	}
	output_printf(calls->out, "]}\n");
}

struct ranked_stack {
	const struct stack *stack;
	bool in_fault;
};

/* A thread that is in a fault comes first, and then the one that ran last. */
static int by_interest(const void *a, const void *b)
{
	const struct ranked_stack *left = a, *right = b;

	return COMPARE(right->in_fault, left->in_fault)
		       ?: COMPARE(right->stack->turn, left->stack->turn);
}

static void write_stacks(struct calls *calls)
{
	VEC(struct ranked_stack) ranked = { 0 };

	thread_table_each(struct stack, stack, &calls->reader.stacks.threads)
		vec_push(&ranked, (struct ranked_stack){ stack, is_in_fault(stack) });
	vec_each(stack, &calls->reader.stacks.parked)
		vec_push(&ranked, (struct ranked_stack){ stack, false });
	vec_sort(&ranked, by_interest);
	vec_each(each, &ranked) {
		backtrace_rows rows = find_rows(calls, each->stack);

		if (rows.count)
			(calls->json ? write_json : write_text)(calls, each->stack, &rows);
		vec_free(&rows);
	}
	vec_free(&ranked);
}

static void start(struct calls *calls)
{
	calls->state = xcalloc(1, sizeof(struct disassembler));
}

static void finish(struct calls *calls)
{
	disassembler_free(calls->state);
	free(calls->state);
}

const struct calls_format calls_backtrace = { .start = start,
					      .end_flow = write_stacks,
					      .finish = finish };
