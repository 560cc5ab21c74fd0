/* Files from the servers in DEBUGINFOD_URLS, through elfutils' client and its cache. */
#pragma once

#include "base/util.h"

/* NULL, which finds nothing, when no server is set or the build left the client out. */
struct debuginfod *debuginfod_connect(void);
void debuginfod_disconnect(struct debuginfod *servers);

/*
 * The path of the downloaded program or debug file, for the caller to free; or NULL. It warns once
 * of servers that fail, and asks no more after one has also kept it waiting.
 */
char *debuginfod_fetch(struct debuginfod *servers, struct bytes build_id, bool debug_file);
