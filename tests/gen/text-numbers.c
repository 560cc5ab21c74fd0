/* Unsigned 64-bit expressions over numbers, variables and ELF symbols. */
#include "text-syntax.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

struct loaded_binary {
	const struct binary *binary;
	uint64_t bias;
};

static LIST(struct symbol) variables;
static LIST(struct loaded_binary) loaded;

static struct symbol *find_variable(const char *name)
{
	for (size_t i = 0; i < variables.count; i++)
		if (strcmp(variables.items[i].name, name) == 0)
			return &variables.items[i];
	return NULL;
}

void define_variable(const char *name, uint64_t value)
{
	struct symbol *variable = find_variable(name);

	if (!variable) {
		variable = list_add(&variables);
		variable->name = copy_string(name);
	}
	variable->value = value;
}

void define_symbols(const struct binary *binary, uint64_t bias)
{
	size_t kept = 0;

	for (size_t i = 0; i < loaded.count; i++)
		if (loaded.items[i].binary != binary)
			loaded.items[kept++] = loaded.items[i];
	loaded.count = kept;
	*list_add(&loaded) = (struct loaded_binary){ binary, bias };
}

static uint64_t value_of(const char *name)
{
	const struct symbol *symbol = find_variable(name);

	if (symbol)
		return symbol->value;
	for (size_t i = loaded.count; i-- > 0;)
		if ((symbol = binary_symbol(loaded.items[i].binary, name)))
			return symbol->value + loaded.items[i].bias;
	die("'%s' is not a number, a variable or a symbol", name);
}

static uint64_t read_name(const char **at)
{
	char name[256];
	size_t size = 0;

	while (size < sizeof(name) - 1 && (isalnum((uint8_t) * *at) || **at == '_' || **at == '.'))
		name[size++] = *(*at)++;
	name[size] = 0;
	return value_of(name);
}

static uint64_t read_expression(const char **at, int lowest);

static uint64_t read_term(const char **at)
{
	if (isdigit((uint8_t) * *at))
		return strtoull(*at, (char **)at, starts_with(*at, "0x") ? 16 : 10);
	if (**at == '-') {
		++*at;
		return -read_term(at);
	}
	if (**at != '(')
		return read_name(at);
	++*at;
	uint64_t value = read_expression(at, 1);
	if (*(*at)++ != ')')
		die("a parenthesis is not closed");
	return value;
}

/* As in C; 0 for anything but an operator. */
static int precedence(const char *at)
{
	static const char *const levels[] = { "|", "&", "<>", "+-", "*/%" };

	if (!*at || ((*at == '<' || *at == '>') && at[1] != at[0]))
		return 0;
	for (size_t i = 0; i < COUNT_OF(levels); i++)
		if (strchr(levels[i], *at))
			return (int)i + 1;
	return 0;
}

static uint64_t apply(char sign, uint64_t left, uint64_t right)
{
	switch (sign) {
	case '|':
		return left | right;
	case '&':
		return left & right;
	case '<':
		return right < 64 ? left << right : 0;
	case '>':
		return right < 64 ? left >> right : 0;
	case '+':
		return left + right;
	case '-':
		return left - right;
	case '*':
		return left * right;
	default:
		if (!right)
			die("division by zero");
		return sign == '/' ? left / right : left % right;
	}
}

static uint64_t read_expression(const char **at, int lowest)
{
	uint64_t value = read_term(at);

	for (int level; (level = precedence(*at)) >= lowest;) {
		char sign = **at;

		*at += sign == '<' || sign == '>' ? 2 : 1;
		value = apply(sign, value, read_expression(at, level + 1));
	}
	return value;
}

uint64_t evaluate(const char *expression)
{
	const char *at = expression;
	uint64_t value = read_expression(&at, 1);

	if (*at)
		die("'%s' is not a number", expression);
	return value;
}
