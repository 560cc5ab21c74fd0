/* What cs-gdbserver reads of its input: the last stream in which anything ran. */
#pragma once

#include <stdio.h>

#include "stream/reader.h"

/* Starts zeroed. All members are private. */
struct gdb_session {
	struct loaded_stream *last, *next;
	size_t streams;
};

/* Its `self` is a session. */
extern const struct stream_handler gdb_session_handler;

/*
 * Serves gdb with a process of that stream, chosen as process_open() does, and frees the session.
 * `status` is that of the reading.
 */
struct error *gdb_session_serve(struct gdb_session *session, int32_t pid, enum status status,
				FILE *in, struct output *out);
