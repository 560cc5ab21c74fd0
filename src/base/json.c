#include "base/json.h"

#include "base/text.h"

static char *dump(json_t *value)
{
	char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_ENSURE_ASCII |
					       JSON_REAL_PRECISION(9));

	json_decref(value);
	return must_have(text);
}

json_t *json_name(const char *name)
{
	autofree char *text = text_utf8(name);

	return must_have(json_string(text));
}

char *json_quoted(const char *name)
{
	return dump(json_name(name));
}

void json_write_line(struct output *out, json_t *value)
{
	autofree char *text = dump(value);

	output_printf(out, "%s\n", text);
}
