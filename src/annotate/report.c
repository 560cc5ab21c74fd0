/* An annotation as a listing, or as a line of JSON for each instruction. */
#include "annotate/annotation.h"

#include "base/row.h"
#include "image/source_files.h"

struct report {
	const struct annotation *annotation;
	struct output *out;
	struct row row;
	struct source_files sources;
};

static void write_json(struct report *report, const struct annotated_function *function,
		       const struct annotated_instruction *instruction)
{
	const struct site *site = &instruction->site;
	struct row *row = &report->row;

	row_begin(row, "instruction");
	row_name(row, "function", function->key.name);
	row_name(row, "binary", function->binary);
	row_hex(row, "address", site->address);
	row_unsigned(row, "count", instruction->count);
	if (instruction->is_conditional)
		row_unsigned(row, "taken", instruction->taken);
	if (report->annotation->has_cycles)
		row_unsigned(row, "cycles", instruction->cycles);
	row_bytes(row, "insn", (struct bytes){ site->code, site->size });
	row_name(row, "disasm", instruction->text);
	if (instruction->file) {
		row_name(row, "file", instruction->file);
		row_unsigned(row, "line", instruction->line);
	}
	row_boolean(row, "exact", !report->annotation->has_losses);
	row_write(row, report->out);
}

static void write_heading(struct report *report, const struct annotated_function *function)
{
	const struct annotation *annotation = report->annotation;
	const char *bound = annotation->has_losses ? "at least " : "";
	struct row *row = &report->row;

	row_printable(row, 0, function->key.name);
	row_put(row, " (");
	row_printable(row, 0, function->binary);
	row_printf(row, "): %s%" PRIu64 " instructions", bound, function->count);
	if (annotation->has_cycles)
		row_printf(row, ", %s%" PRIu64 " cycles", bound, function->cycles);
	row_put(row, annotation->has_losses ? "; the trace has gaps\n" : "\n");
	row_printf(row, "%12s %7s%s  address", "count", "taken",
		   annotation->has_cycles ? "       cycles" : "");
	row_write(row, report->out);
}

static void write_source(struct report *report, const struct annotated_instruction *instruction)
{
	autofree char *text =
		source_files_line(&report->sources, instruction->file, instruction->line);
	struct row *row = &report->row;

	row_printf(row, "%*s", report->annotation->has_cycles ? 35 : 22, "");
	row_printable(row, 0, basename(instruction->file));
	row_printf(row, ":%u%s%s", instruction->line, text ? "  " : "",
		   text ? text + strspn(text, " ") : "");
	row_write(row, report->out);
}

static void write_instruction(struct report *report,
			      const struct annotated_instruction *instruction)
{
	struct row *row = &report->row;

	row_printf(row, "%12" PRIu64 " ", instruction->count);
	if (instruction->is_conditional && instruction->count)
		row_printf(row, "%6.2f%%",
			   100 * (double)instruction->taken / (double)instruction->count);
	else
		row_printf(row, "%7s", "");
	if (report->annotation->has_cycles)
		row_printf(row, " %12" PRIu64, instruction->cycles);
	row_printf(row, "    %" PRIx64 "  %s", instruction->site.address, instruction->text);
	row_write(row, report->out);
}

static int compare_instructions(const void *left, const void *right)
{
	const struct annotated_instruction *a = left, *b = right;

	return COMPARE(a->offset, b->offset);
}

static void write_function(struct report *report, struct annotated_function *function)
{
	struct annotated_instruction *first = function->instructions.entries;

	qsort(first, function->instructions.count, sizeof(*first), compare_instructions);
	if (!report->row.json)
		write_heading(report, function);
	table_each(const struct annotated_instruction, instruction, &function->instructions) {
		const struct annotated_instruction *before =
			instruction == first ? NULL : instruction - 1;

		if (report->row.json) {
			write_json(report, function, instruction);
			continue;
		}
		if (instruction->file && (!before || before->file != instruction->file ||
					  before->line != instruction->line))
			write_source(report, instruction);
		write_instruction(report, instruction);
	}
}

static int compare_functions(const void *left, const void *right)
{
	const struct annotated_function *a = left, *b = right;

	return COMPARE(b->count, a->count) ?: strcmp(a->key.name, b->key.name) ?: strcmp(a->key.identity, b->key.identity) ?: COMPARE(a->key.offset, b->key.offset);
}

struct error *annotation_write(struct annotation *annotation, struct output *out, bool json)
{
	struct report report = { annotation, out, .row.json = json };
	struct table *functions = &annotation->functions;

	if (functions->count)
		qsort(functions->entries, functions->count, functions->entry_size,
		      compare_functions);
	table_each(struct annotated_function, function, functions) {
		if (!json && function != functions->entries)
			output_write(out, "\n", 1);
		write_function(&report, function);
	}
	vec_free(&report.row.text);
	source_files_free(&report.sources);
	vec_each(wanted, &annotation->wanted)
		if (!wanted->ran)
			return error_new(
				"no function called %s ran; cs-profile lists those that did",
				wanted->name);
	return functions->count ? NULL : error_new("no code with a name ran");
}
