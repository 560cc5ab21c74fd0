/* Jansson, for names that may not be UTF-8. */
#pragma once

#include <jansson.h>

#include "base/output.h"

json_t *json_name(const char *name);

/* The name as a JSON string literal, in ASCII; the caller frees it. */
char *json_quoted(const char *name);

/* Writes the value on one line, and drops the caller's reference to it. */
void json_write_line(struct output *out, json_t *value);
