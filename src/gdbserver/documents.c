#include "gdbserver/documents.h"

#include "base/text.h"

/* Each core feature has its numbered registers, its named ones, the PC, and then the status. */
static const struct core_registers {
	const char *architecture, *feature, *prefix;
	unsigned numbered, bits;
	const char *named[2], *status;
} core_registers[] = {
	[ARCHITECTURE_AARCH64] = { "aarch64", "aarch64.core", "x", 31, 64, { "sp" }, "cpsr" },
	[ARCHITECTURE_ARM] = { "arm", "arm.core", "r", 13, 32, { "sp", "lr" }, "cpsr" },
	[ARCHITECTURE_ARM_M] = { "arm", "arm.m-profile", "r", 13, 32, { "sp", "lr" }, "xpsr" },
};

void append_text(byte_vec *to, const char *format, ...)
{
	autofree char *text = FORMAT_ARGUMENTS(format);

	vec_append(to, (const uint8_t *)text, strlen(text));
}

void append_hex(byte_vec *to, const void *data, size_t size)
{
	autofree char *text = text_hex((struct bytes){ data, size });

	append_text(to, "%s", text);
}

static void append_attribute(byte_vec *to, const char *name, const char *value)
{
	autofree char *text = text_printable(value);

	append_text(to, " %s=\"", name);
	for (const char *at = text; *at; at++)
		append_text(to, strchr("<>&\"", *at) ? "&#%d;" : "%c", *at);
	append_text(to, "\"");
}

static void append_register(byte_vec *to, const char *name, unsigned bits, const char *type)
{
	append_text(to, "<reg name=\"%s\" bitsize=\"%u\" type=\"%s\"/>", name, bits, type);
}

void describe_target(const struct process *process, byte_vec *to)
{
	const struct core_registers *core = &core_registers[process->architecture];

	append_text(to,
		    "<target><architecture>%s</architecture><osabi>none</osabi>"
		    "<feature name=\"org.gnu.gdb.%s\">",
		    core->architecture, core->feature);
	for (unsigned i = 0; i < core->numbered; i++) {
		autofree char *name = xasprintf("%s%u", core->prefix, i);

		append_register(to, name, core->bits, "int");
	}
	for (size_t i = 0; i < ARRAY_SIZE(core->named) && core->named[i]; i++)
		append_register(to, core->named[i], core->bits, i ? "int" : "data_ptr");
	append_register(to, "pc", core->bits, "code_ptr");
	append_register(to, core->status, 32, "int");
	append_text(
		to,
		"</feature><feature name=\"cs-pipe.trace\">"
		"<reg name=\"trace_frame\" bitsize=\"32\" type=\"uint32\" group=\"system\" save-restore=\"no\"/>"
		"</feature></target>");
}

void describe_registers(const struct process *process, uint64_t pc, uint32_t frame, byte_vec *to)
{
	const struct core_registers *core = &core_registers[process->architecture];
	size_t size = core->bits / 8, unknown = core->numbered + (core->named[1] ? 2 : 1);

	for (size_t i = 0; i < unknown * size; i++)
		append_text(to, "xx");
	append_hex(to, &pc, size);
	append_text(to, "xxxxxxxx");
	append_hex(to, &frame, sizeof(frame));
}

void describe_threads(const struct process *process, byte_vec *to)
{
	const struct flow_history *history = process->history;

	append_text(to, "<threads>");
	for (size_t i = 0; i < process->thread_ids.count; i++) {
		const struct history_thread *thread = history_thread(history, i);
		const struct source_record *source =
			&history->flow.catalog.sources.items[thread->source];

		if (!process->thread_ids.items[i])
			continue;
		append_text(to, "<thread id=\"%x\"", process->thread_ids.items[i]);
		if (*thread->comm)
			append_attribute(to, "name", thread->comm);
		append_text(to, ">");
		if (thread->tid <= 0 && source->cpu != NONE)
			append_text(to, "CPU %d", source->cpu);
		append_text(to, "</thread>");
	}
	append_text(to, "</threads>");
}

void describe_libraries(const struct process *process, byte_vec *to)
{
	append_text(to, "<library-list>");
	vec_each(object, &process->objects) {
		if (!object->loaded || object == process->program)
			continue;
		append_text(to, "<library");
		append_attribute(to, "name", object->path);
		append_text(to, ">");
		vec_each(address, &object->sections)
			append_text(to, "<section address=\"0x%" PRIx64 "\"/>", *address);
		if (!object->sections.count)
			append_text(to, "<segment address=\"0x%" PRIx64 "\"/>", object->address);
		append_text(to, "</library>");
	}
	if (process->symbols_path && process->program) {
		append_text(to, "<library");
		append_attribute(to, "name", process->symbols_path);
		append_text(to, ">");
		/* gdb adds these to the sections' own addresses, which are the running ones. */
		for (size_t i = 0; i < process->symbol_sections; i++)
			append_text(to, "<section address=\"0\"/>");
		append_text(to, "</library>");
	}
	append_text(to, "</library-list>");
}

void describe_program(const struct process *process, byte_vec *to)
{
	append_text(to, "%s", process->program ? process->program->path : process->symbols_path);
}
