#include "image/find/debuginfod.h"

#if CS_DEBUGINFOD

#include <dlfcn.h>
#include <elfutils/debuginfod.h>

#include "base/error.h"

/* The library is loaded on demand: with curl, linking it adds milliseconds to every start. */
struct debuginfod {
	debuginfod_client *client;
	__typeof__(debuginfod_find_executable) *find_executable, *find_debuginfo;
	__typeof__(debuginfod_end) *end;
};

#define LOAD(library, function) ((__typeof__(function) *)dlsym(library, #function))

struct debuginfod *debuginfod_connect(void)
{
	const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);

	if (!urls || !*urls)
		return NULL;

	void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY);

	if (!library) {
		warn_user("DEBUGINFOD_URLS is ignored: %s", dlerror());
		return NULL;
	}

	struct debuginfod servers = {
		.client = must_have(LOAD(library, debuginfod_begin)()),
		.find_executable = LOAD(library, debuginfod_find_executable),
		.find_debuginfo = LOAD(library, debuginfod_find_debuginfo),
		.end = LOAD(library, debuginfod_end),
	};

	return xmemdup(&servers, sizeof(servers));
}

void debuginfod_disconnect(struct debuginfod *servers)
{
	if (servers)
		servers->end(servers->client);
	free(servers);
}

char *debuginfod_fetch(struct debuginfod *servers, struct bytes build_id, bool debug_file)
{
	char *path = NULL;

	if (!servers || !build_id.size)
		return NULL;

	autoclose int fd = (debug_file ? servers->find_debuginfo : servers->find_executable)(
		servers->client, build_id.data, (int)build_id.size, &path);

	return fd < 0 ? NULL : path;
}

#else

struct debuginfod *debuginfod_connect(void)
{
	return NULL;
}

void debuginfod_disconnect(UNUSED struct debuginfod *servers)
{
}

char *debuginfod_fetch(UNUSED struct debuginfod *servers, UNUSED struct bytes build_id,
		       UNUSED bool debug_file)
{
	return NULL;
}

#endif
