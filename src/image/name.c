#include "image/name.h"

#include "base/text.h"

#define RECORDED_ID_SIZE 20

size_t path_length_undeleted(const char *path)
{
	const char *suffix = strrchr(path, ' ');

	return suffix && strcmp(suffix, " (deleted)") == 0 ? (size_t)(suffix - path) : strlen(path);
}

bool path_is_of_module(const char *path, const char *module)
{
	const char *name = *path == '[' ? path + 1 : basename(path);

	/* Linux takes a hyphen in a module's name for an underscore. */
	for (; *module && *module != ']'; module++, name++)
		if (*module != *name && !(*name && strchr("-_", *module) && strchr("-_", *name)))
			return false;
	return *path == '[' ? *name == ']' : starts_with(name, ".ko");
}

static bool is_path(const char *name, const char *path)
{
	size_t length = path_length_undeleted(path);

	return strcmp(name, path) == 0 || (strlen(name) == length && !strncmp(name, path, length));
}

static bool is_build_id(const char *name, struct bytes build_id)
{
	autofree char *hex = text_hex(build_id);

	return *hex && strcasecmp(name, hex) == 0;
}

/* A kernel's recorded path goes on after the bracket, with the symbol that it is placed by. */
bool image_is_named(const char *name, const char *path, struct bytes build_id)
{
	return is_path(name, path) || is_path(name, basename(path)) ||
	       is_build_id(name, build_id) ||
	       (*name == '[' && strchr(name, ']') && path_is_of_module(path, name + 1));
}

struct error *image_choose(struct image_choice *choice, const char *path, struct bytes build_id,
			   bool *chosen)
{
	const char *name = choice->name;

	*chosen = image_is_named(name, path, build_id);
	if (*chosen && !choice->path)
		choice->path = xstrdup(path);
	if (!*chosen || strchr("[/", *name) || is_build_id(name, build_id))
		return NULL;

	size_t length = path_length_undeleted(path);

	if (length == path_length_undeleted(choice->path) && !strncmp(path, choice->path, length))
		return NULL;
	return error_new("%s is the name of both %s and %s; give the whole path", name,
			 choice->path, path);
}

static bool is_zero_from(struct bytes id, size_t start)
{
	while (start < id.size && !id.data[start])
		start++;
	return start >= id.size;
}

bool build_id_matches(struct bytes recorded, struct bytes actual)
{
	size_t common = MIN(recorded.size, actual.size);

	return common && (recorded.size == actual.size || recorded.size == RECORDED_ID_SIZE) &&
	       memcmp(recorded.data, actual.data, common) == 0 && is_zero_from(recorded, common);
}

struct bytes build_id_unpadded(struct bytes recorded)
{
	for (size_t size = 0; size < recorded.size; size += 8)
		if ((!size || recorded.size == RECORDED_ID_SIZE) && is_zero_from(recorded, size))
			return (struct bytes){ recorded.data, size };
	return recorded;
}
