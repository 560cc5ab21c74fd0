#include "print/style.h"

#include <stdio.h>

#include "base/json.h"
#include "base/text.h"
#include "stream/record.h"

void format_begin_line(struct formatter *fmt, const char *type)
{
	if (fmt->row.json)
		row_begin(&fmt->row, type);
}

const char *format_image_name(struct formatter *fmt, uint32_t image)
{
	char **shown = vec_at(&fmt->image_names, image);

	if (!*shown) {
		autofree char *name = image_name(&fmt->catalog->images.items[image]);

		*shown = fmt->row.json ? json_quoted(name) : text_printable(name);
	}
	return *shown;
}

const struct symbol_record *format_symbol(const struct formatter *fmt, uint32_t id, bool made_up)
{
	const struct symbol_record *symbols = fmt->catalog->symbols.items;

	return &symbols[made_up || !symbols[id].unnamed ? id : 0];
}

struct place called_place(const struct sample *sample)
{
	unsigned kind = sample->flags & BRANCH_KIND;

	if (sample->kind != SAMPLE_BRANCH)
		return (struct place){ 0 };
	if (kind >= BRANCH_CALL && kind < BRANCH_RETURN)
		return sample->to;
	if (kind >= BRANCH_RETURN || sample->flags & BRANCH_STOPS)
		return sample->from;
	return sample->flags & BRANCH_STARTS ? sample->to : (struct place){ 0 };
}

char *format_source_line(const struct formatter *fmt, const struct line_record *line)
{
	const char *file = fmt->options->full_source_path ? line->file : basename(line->file);

	return xasprintf("%s:%u", *file ? file : "??", line->number);
}

void formatter_free(struct formatter *fmt)
{
	vec_each(name, &fmt->image_names)
		free(*name);
	vec_free(&fmt->image_names);
	vec_free(&fmt->row.text);
	disassembler_free(&fmt->disassembler);
}

void branch_name(unsigned flags, char name[BRANCH_NAME_SIZE])
{
	static const char *const kinds[] = {
		[BRANCH_NONE] = "",
		[BRANCH_JUMP] = "jmp",
		[BRANCH_CONDITIONAL] = "jcc",
		[BRANCH_CALL] = "call",
		[BRANCH_SYSCALL] = "syscall",
		[BRANCH_FAULT] = "int",
		[BRANCH_INTERRUPT] = "hw int",
		[BRANCH_RETURN] = "return",
		[BRANCH_SYSCALL_RETURN] = "sysret",
		[BRANCH_EXCEPTION_RETURN] = "iret",
	};
	int length =
		snprintf(name, BRANCH_NAME_SIZE, "%s%s%s", flags & BRANCH_STARTS ? "tr strt " : "",
			 flags & BRANCH_STOPS ? "tr end  " : "", kinds[flags & BRANCH_KIND]);

	while (length && name[length - 1] == ' ')
		name[--length] = '\0';
}
