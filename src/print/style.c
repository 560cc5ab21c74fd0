#include "print/style.h"

#include <stdio.h>

#include "base/json.h"
#include "base/text.h"
#include "stream/identity.h"

void pen_begin_line(struct pen *pen, const char *type)
{
	if (pen->row.json)
		row_begin(&pen->row, type);
}

const char *pen_image_name(struct pen *pen, uint32_t image)
{
	char **shown = vec_at(&pen->image_names, image);

	if (!*shown) {
		autofree char *name = image_name(&pen->catalog->images.items[image]);

		*shown = pen->row.json ? json_quoted(name) : text_printable(name);
	}
	return *shown;
}

char *pen_source_line(const struct pen *pen, const struct line_record *line)
{
	const char *file = pen->options->full_source_path ? line->file : basename(line->file);

	return xasprintf("%s:%u", *file ? file : "??", line->number);
}

void pen_free(struct pen *pen)
{
	vec_each(name, &pen->image_names)
		free(*name);
	vec_free(&pen->image_names);
	vec_free(&pen->row.text);
	disassembler_free(&pen->disassembler);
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
