#include "text-syntax.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char *read_escape(struct bytes *out, const char *at)
{
	if (at[0] == 'x' && at[1] && at[2]) {
		put_hex(out, (char[]){ at[1], at[2], 0 });
		return at + 3;
	}
	if (at[0] == 'n' || at[0] == 't')
		put_u8(out, at[0] == 'n' ? '\n' : '\t');
	else if (at[0] == '\\' || at[0] == '"')
		put_u8(out, at[0]);
	else
		die("the escapes are \\xHH, \\n, \\t, \\\\ and \\\"");
	return at + 1;
}

static const char *read_quoted(struct bytes *out, const char *at)
{
	while (*at != '"') {
		if (!*at)
			die("a quote is not closed");
		if (*at == '\\')
			at = read_escape(out, at + 1);
		else
			put_u8(out, *at++);
	}
	return at + 1;
}

static char *take_string(struct bytes *text)
{
	put_u8(text, 0);
	char *string = (char *)text->data;
	*text = (struct bytes){ 0 };
	return string;
}

static const char *read_argument(struct argument *argument, const char *at)
{
	struct bytes text = { 0 };

	while (*at && *at != ';' && !isspace((uint8_t)*at)) {
		char next = *at++;

		if (next == '"') {
			at = read_quoted(&text, at);
			argument->quoted = true;
		} else if (next == '=' && !argument->key && !argument->quoted) {
			argument->key = take_string(&text);
		} else {
			put_u8(&text, next);
		}
	}
	argument->size = text.size;
	argument->value = take_string(&text);
	return at;
}

static void read_line(struct script *script, const char *at)
{
	struct statement *statement = NULL;

	while (*at && *at != '#') {
		struct argument argument = { 0 };

		if (*at == ';')
			statement = NULL;
		if (*at == ';' || isspace((uint8_t)*at)) {
			at++;
			continue;
		}
		at = read_argument(&argument, at);
		if (statement) {
			*list_add(&statement->arguments) = argument;
			continue;
		}
		if (argument.key)
			die("a statement starts with a word, not '%s='", argument.key);
		statement = list_add(&script->statements);
		statement->line = die_line;
		statement->word = argument.value;
	}
}

void script_read(struct script *script, FILE *input)
{
	char *line = NULL;
	size_t capacity = 0;

	for (die_line = 1; getline(&line, &capacity, input) >= 0; die_line++)
		read_line(script, line);
	die_line = 0;
	if (ferror(input))
		die("cannot read: %m");
	free(line);
}

bool flag(struct statement *statement, const char *name)
{
	for (size_t i = 0; i < statement->arguments.count; i++) {
		struct argument *argument = &statement->arguments.items[i];

		if (!argument->key && !argument->quoted && !argument->used &&
		    strcmp(argument->value, name) == 0)
			return argument->used = true;
	}
	return false;
}

const char *text_option(struct statement *statement, const char *key, const char *otherwise)
{
	for (size_t i = 0; i < statement->arguments.count; i++) {
		struct argument *argument = &statement->arguments.items[i];

		if (argument->key && strcmp(argument->key, key) == 0) {
			argument->used = true;
			return argument->value;
		}
	}
	return otherwise;
}

uint64_t option(struct statement *statement, const char *key, uint64_t otherwise)
{
	const char *expression = text_option(statement, key, NULL);

	return expression ? evaluate(expression) : otherwise;
}

bool has_option(struct statement *statement, const char *key)
{
	return text_option(statement, key, NULL);
}

const struct argument *next_argument(struct statement *statement)
{
	for (size_t i = 0; i < statement->arguments.count; i++) {
		struct argument *argument = &statement->arguments.items[i];

		if (!argument->key && !argument->used) {
			argument->used = true;
			return argument;
		}
	}
	return NULL;
}

const char *text_operand(struct statement *statement)
{
	const struct argument *argument = next_argument(statement);

	if (!argument)
		die("'%s' lacks an operand", statement->word);
	return argument->value;
}

uint64_t operand(struct statement *statement)
{
	return evaluate(text_operand(statement));
}

uint64_t optional_operand(struct statement *statement, uint64_t otherwise)
{
	const struct argument *argument = next_argument(statement);

	return argument ? evaluate(argument->value) : otherwise;
}

void put_byte_operands(struct bytes *out, struct statement *statement)
{
	for (const struct argument *argument; (argument = next_argument(statement));) {
		if (argument->quoted)
			put_bytes(out, argument->value, argument->size);
		else
			put_hex(out, argument->value);
	}
}

void statement_finish(struct statement *statement)
{
	for (size_t i = 0; i < statement->arguments.count; i++) {
		struct argument *argument = &statement->arguments.items[i];

		if (!argument->used)
			die("'%s' does not take '%s'", statement->word,
			    argument->key ? argument->key : argument->value);
		argument->used = false;
	}
}
