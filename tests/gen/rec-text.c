/* rec-text: a synthetic recording from a text that spells out its records and packets. */
#include "text.h"

#include <stdlib.h>
#include <string.h>

enum output {
	FILE_FORM,
	PIPE_FORM,
	BARE_RAW,
	BARE_FRAMES,
	BARE_TPIU,
	BARE_HSYNC,
	BARE_DSTREAM
};

static const struct command *find_command(const char *word)
{
	static const struct command *const tables[] = { setup_commands, record_commands,
							queue_commands, packet_commands };

	for (size_t i = 0; i < COUNT_OF(tables); i++)
		for (const struct command *command = tables[i]; command->word; command++)
			if (strcmp(command->word, word) == 0)
				return command;
	die("unknown statement '%s'", word);
}

static void run_statement(struct text *text, struct statement *statement)
{
	if (!statement->command)
		statement->command = find_command(statement->word);
	enum command_kind kind = statement->command->kind;
	if (kind == COMMAND_SETUP && text->begun)
		die("'%s' must come before any record or packet", statement->word);
	if (kind != COMMAND_SETUP && kind != COMMAND_ANYWHERE)
		text_begin(text);

	statement->command->run(text, statement);
	statement_finish(statement);
	if (kind == COMMAND_KERNEL_RECORD)
		recording_write_ring(&text->recording, &text->record);
	else if (kind == COMMAND_TOOL_RECORD)
		recording_write(&text->recording, &text->record);
	else if (kind == COMMAND_PACKET)
		text_queue_packets(text);
}

static size_t matching_end(const struct script *script, size_t repeat)
{
	size_t depth = 0;

	for (size_t i = repeat; i < script->statements.count; i++) {
		const char *word = script->statements.items[i].word;

		if (strcmp(word, "repeat") == 0)
			depth++;
		else if (strcmp(word, "end") == 0 && --depth == 0)
			return i;
	}
	die("'repeat' has no 'end'");
}

static void run_block(struct text *text, struct script *script, size_t first, size_t end);

/* Gives the index of the block's 'end'. */
static size_t run_repeat(struct text *text, struct script *script, size_t repeat)
{
	struct statement *statement = &script->statements.items[repeat];
	size_t end = matching_end(script, repeat);
	uint64_t count = operand(statement);
	const struct argument *counter = next_argument(statement);

	statement_finish(statement);
	for (uint64_t i = 0; i < count; i++) {
		define_variable(counter ? counter->value : "i", i);
		run_block(text, script, repeat + 1, end);
	}
	return end;
}

static void run_block(struct text *text, struct script *script, size_t first, size_t end)
{
	for (size_t i = first; i < end; i++) {
		struct statement *statement = &script->statements.items[i];

		die_line = statement->line;
		define_variable("now", text->time);
		if (strcmp(statement->word, "repeat") == 0)
			i = run_repeat(text, script, i);
		else
			run_statement(text, statement);
	}
	die_line = 0;
}

static void write_bare(const struct text *text, enum output output)
{
	struct bytes trace = { 0 }, wrapped = { 0 };

	for (size_t i = 0; i < text->queues.count; i++)
		put_bytes(&trace, text->queues.items[i]->trace.data,
			  text->queues.items[i]->trace.size);
	if (output == BARE_TPIU || output == BARE_HSYNC)
		frames_to_tpiu(&wrapped, &trace, output == BARE_HSYNC);
	else if (output == BARE_DSTREAM)
		frames_to_dstream(&wrapped, &trace);
	else
		put_bytes(&wrapped, trace.data, trace.size);
	if (wrapped.size)
		fwrite(wrapped.data, 1, wrapped.size, stdout);
	free(trace.data);
	free(wrapped.data);
}

static void copy_to_stdout(FILE *spool)
{
	static char buffer[1 << 16];

	if (fseek(spool, 0, SEEK_SET) != 0)
		die("cannot write: %m");
	for (size_t size; (size = fread(buffer, 1, sizeof(buffer), spool));)
		fwrite(buffer, 1, size, stdout);
	close_file(spool);
}

static enum output read_options(int argc, char **argv)
{
	static const char *const options[] = {
		[PIPE_FORM] = "--pipe",		 [BARE_RAW] = "--bare=raw",
		[BARE_FRAMES] = "--bare=frames", [BARE_TPIU] = "--bare=tpiu",
		[BARE_HSYNC] = "--bare=hsync",	 [BARE_DSTREAM] = "--bare=dstream",
	};

	if (argc == 1)
		return FILE_FORM;
	if (argc == 2 && strcmp(argv[1], "--bare") == 0)
		return BARE_FRAMES;
	for (size_t i = PIPE_FORM; argc == 2 && i < COUNT_OF(options); i++)
		if (strcmp(argv[1], options[i]) == 0)
			return i;
	fputs("usage: rec-text [--pipe | --bare[=raw|frames|tpiu|hsync|dstream]] <TEXT >OUTPUT\n",
	      stderr);
	exit(2);
}

int main(int argc, char **argv)
{
	static struct text text;
	static struct script script;
	enum output output = read_options(argc, argv);

	text_init(&text);
	text.raw = output == BARE_RAW;
	if (output == PIPE_FORM)
		text.recording.pipe = stdout;
	/* The file's header is finished last, and stdout may not be able to seek. */
	if (output == FILE_FORM && !(text.recording.file = tmpfile()))
		die("cannot create a temporary file: %m");

	script_read(&script, stdin);
	run_block(&text, &script, 0, script.statements.count);
	text_begin(&text);
	text_flush_queues(&text);
	recording_end(&text.recording);

	if (output == FILE_FORM)
		copy_to_stdout(text.recording.file);
	else if (output != PIPE_FORM)
		write_bare(&text, output);
	close_file(stdout);
	return 0;
}
