#include "image/find/debuginfod.h"

#if CS_DEBUGINFOD

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <time.h>

#include "base/error.h"

#define SLOW_SECONDS 2

/* The library is loaded on demand: with curl, linking it adds milliseconds to every start. */
struct debuginfod {
	debuginfod_client *client;
	__typeof__(debuginfod_find_executable) *find_executable, *find_debuginfo;
	__typeof__(debuginfod_end) *end;
	bool warned, given_up;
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
	struct timespec asked, answered;

	if (!servers || servers->given_up || !build_id.size)
		return NULL;
	clock_gettime(CLOCK_MONOTONIC, &asked);

	autoclose int fd = (debug_file ? servers->find_debuginfo : servers->find_executable)(
		servers->client, build_id.data, (int)build_id.size, &path);

	if (fd >= 0 || fd == -ENOENT)
		return fd < 0 ? NULL : path;
	clock_gettime(CLOCK_MONOTONIC, &answered);
	servers->given_up =
		fd == -ETIME || fd == -ETIMEDOUT || answered.tv_sec - asked.tv_sec >= SLOW_SECONDS;
	if (!servers->warned || servers->given_up)
		warn_user("debuginfod: %s%s; check DEBUGINFOD_URLS, or unset it", strerror(-fd),
			  servers->given_up ? ", so it is not asked again" : "");
	servers->warned = true;
	return NULL;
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
