#include "image/find/supplement.h"

#include "base/cursor.h"
#include "base/text.h"
#include "image/find/build_id.h"

struct supplement_link supplement_link_of(const struct binary *debug_file)
{
	struct bytes section = section_bytes(binary_section(debug_file, ".gnu_debugaltlink"));
	struct cursor cursor = cursor_over(section.data, section.size);
	const char *path = cursor_string(&cursor);

	return (struct supplement_link){
		path, { cursor.at, cursor.left > MAX_BUILD_ID ? 0 : cursor.left }
	};
}

static struct binary *verified(struct binary *file, struct bytes build_id)
{
	if (file && build_id_matches(build_id, file->build_id))
		return file;
	binary_close(file);
	return NULL;
}

struct binary *supplement_open(const struct embedded_files *embedded,
			       const struct binary *debug_file)
{
	struct supplement_link link = supplement_link_of(debug_file);
	struct binary *found = NULL;

	if (!link.build_id.size)
		return NULL;
	for (uint32_t id = 0;
	     !found && (id = embedded_files_next(embedded, FILE_DEBUG, link.path, id));)
		found = verified(embedded_files_open_file(embedded, id), link.build_id);

	const char *name = debug_file->name, *tree = strstr(name, "/usr/lib/debug/") ?: name;
	int directory = (int)(basename(name) - name), root = (int)(tree - name);
	autofree char *hex = text_hex(link.build_id);
	autofree char *linked =
		xasprintf("%.*s%s", *link.path == '/' ? root : directory, name, link.path);
	autofree char *downloaded = xasprintf("%.*s../%s/debuginfo", directory, name, hex);

	return found
		       ?: verified(binary_open(linked), link.build_id)
		       ?: verified(binary_open(downloaded), link.build_id);
}
