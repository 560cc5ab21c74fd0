/* The syntax of rec-text's language: statements, their arguments, and numbers. */
#pragma once

#include "binary.h"

struct argument {
	char *key; /* NULL unless written key=value */
	char *value;
	size_t size; /* of value, which may hold NULs */
	bool quoted, used;
};

struct statement {
	unsigned line;
	char *word;
	LIST(struct argument) arguments;
	const struct command *command; /* looked up on the first run */
};

struct script {
	LIST(struct statement) statements;
};

void script_read(struct script *script, FILE *input);

/* Each of these marks the argument that it finds as used. */
bool flag(struct statement *statement, const char *name);
const char *text_option(struct statement *statement, const char *key, const char *otherwise);
uint64_t option(struct statement *statement, const char *key, uint64_t otherwise);
bool has_option(struct statement *statement, const char *key);
/* The first argument that has no key and is still unused, or NULL. */
const struct argument *next_argument(struct statement *statement);
const char *text_operand(struct statement *statement);
uint64_t operand(struct statement *statement);
uint64_t optional_operand(struct statement *statement, uint64_t otherwise);
/* All remaining operands: hex digits, or quoted strings. */
void put_byte_operands(struct bytes *out, struct statement *statement);
/* Refuses an argument that nothing used, and readies the statement to run again. */
void statement_finish(struct statement *statement);

uint64_t evaluate(const char *expression);
void define_variable(const char *name, uint64_t value);
/* Later binaries' symbols hide earlier ones'. */
void define_symbols(const struct binary *binary, uint64_t bias);
