/* What gdb reads with qXfer, and the registers that the target description lists. */
#pragma once

#include "gdbserver/process.h"

/* These append to `to`. */
void describe_target(const struct process *process, byte_vec *to);
void describe_threads(const struct process *process, byte_vec *to);
void describe_libraries(const struct process *process, byte_vec *to);
void describe_program(const struct process *process, byte_vec *to);

/* In hexadecimal. Only the PC has a value, and `trace_frame`, which is for cs-gdb's unwinder. */
void describe_registers(const struct process *process, uint64_t pc, uint32_t frame, byte_vec *to);

void append_text(byte_vec *to, const char *format, ...) PRINTF(2, 3);
void append_hex(byte_vec *to, const void *data, size_t size);
