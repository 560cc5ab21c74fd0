/* Answers gdb's requests about a process. Nothing can be written, and nothing runs. */
#pragma once

#include "gdbserver/packet.h"
#include "gdbserver/process.h"

/*
 * Returns when gdb leaves or the input ends, with an error only if the history can no longer be
 * read. `status` is the stream's, which cs-gdb asks for.
 */
struct error *serve(struct process *process, enum status status, FILE *in, struct output *out);
