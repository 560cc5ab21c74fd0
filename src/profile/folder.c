#include "profile/folder.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

/* Leaves room in NAME_MAX for a number, the format and a temporary file's suffix. */
#define MAX_STEM 180

struct stem_use {
	const char *stem;
	size_t count;
};

/* Files wait in a hidden folder until all are written. There may be too many to keep open. */
struct profile_folder {
	const char *path;
	char *hidden;
	bool compress;
	struct table uses;
	VEC(char *) names;
};

/* The recorded path, as one name that is not hidden, an option, or anything special to a shell. */
static char *file_name(struct profile_folder *folder, const char *recorded, const char *extension)
{
	autofree char *copy = xstrdup(recorded + subtract_saturating(strlen(recorded), MAX_STEM));

	for (char *at = copy; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr(".+-", *at))
			*at = '_';

	const char *stem = copy + strspn(copy, "._+-");
	struct stem_use *use = table_get(&folder->uses, *stem ? stem : "binary");
	autofree char *number = ++use->count > 1 ? xasprintf("@%zu", use->count) : xstrdup("");

	return xasprintf("%s%s.%s%s", use->stem, number, extension, folder->compress ? ".zst" : "");
}

static struct error *write_file(struct profile_folder *folder, struct profile_binary *binary,
				const struct profile *profile,
				const struct profile_request *request)
{
	char *name = file_name(folder, binary_path(binary), profile_format_names[request->format]);
	autofree char *path = xasprintf("%s/%s", folder->hidden, name);
	autofree char *shown = xasprintf("%s/%s", folder->path, name);
	struct output out;

	vec_push(&folder->names, name);
	TRY(output_open(&out, path));
	out.name = shown;
	if (folder->compress)
		output_compress(&out);

	struct error *error = profile_write_one(&out, binary, profile, request);

	return error_first(error, output_close(&out, !error));
}

/* Moves the files into place, or after an error removes them. Passes the error through. */
static struct error *finish(struct profile_folder *folder, struct error *error)
{
	vec_each(name, &folder->names) {
		autofree char *from = xasprintf("%s/%s", folder->hidden, *name);
		autofree char *to = xasprintf("%s/%s", folder->path, *name);

		if (!error && rename(from, to))
			error = error_system("cannot write %s", to);
		unlink(from);
		free(*name);
	}
	rmdir(folder->hidden);
	vec_free(&folder->names);
	table_free(&folder->uses);
	return error;
}

struct error *profile_write_folder(const char *path, bool compress, const struct profile *profile,
				   const struct profile_request *request)
{
	autofree char *hidden = xasprintf("%s/.partial-XXXXXX", path);
	struct profile_folder folder = { path, hidden, compress,
					 .uses = STRING_TABLE(struct stem_use) };
	binary_vec each = { 0 };

	if (!mkdtemp(hidden))
		return error_system("cannot write to %s", path);

	struct error *error = profile_choose_each(&each, profile, request);

	for (size_t i = 0; !error && i < each.count; i++)
		error = write_file(&folder, each.items[i], profile, request);
	vec_free(&each);
	return finish(&folder, error);
}
