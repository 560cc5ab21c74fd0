#include "flow/functions.h"

uint32_t functions_add(struct functions *functions, const struct image_record *image,
		       const char *name, const char *linkage_name)
{
	if (!functions->entries.count) {
		functions->entries = TABLE(struct stack_function, key);
		functions->calls = STRING_TABLE(struct named_calls);
	}

	autofree char *binary = image_name(image);
	const struct named_calls *calls = table_get(&functions->calls, name);
	struct function_key key = { calls->name, names_intern(&functions->strings, binary) };
	struct stack_function *function = table_get(&functions->entries, &key);

	if (!function->linkage_name || !*function->linkage_name)
		function->linkage_name = names_intern(&functions->strings, linkage_name);
	function->is_stub = strcmp(strrchr(name, '@') ?: "", "@plt") == 0;
	function->in_linker = starts_with(basename(binary), "ld-");
	function->name_id =
		(uint32_t)(calls - (const struct named_calls *)functions->calls.entries);
	return (uint32_t)(function - function_at(functions, 1)) + 1;
}

uint32_t functions_add_unnamed(struct functions *functions, const struct image_record *image,
			       uint64_t offset)
{
	autofree char *binary = image_name(image);
	autofree char *name = xasprintf("%s+0x%" PRIx64, basename(binary), offset);

	return functions_add(functions, image, name, "");
}

void functions_free(struct functions *functions)
{
	table_free(&functions->entries);
	table_free(&functions->calls);
	names_free(&functions->strings);
}
