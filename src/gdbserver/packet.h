/* The framing of gdb's remote protocol: $PAYLOAD#CHECKSUM, with + and - to acknowledge it. */
#pragma once

#include <stdio.h>

#include "base/output.h"

/* The longest payload that is taken, and that gdb is told to expect. */
#define PACKET_SIZE (16 * KIB)

/* Set the first two members, which it borrows, and leave the rest zero. */
struct connection {
	FILE *in;
	struct output *out;
	bool no_acks;

	/* private */
	char request[PACKET_SIZE + 1];
	byte_vec sent;
};

/*
 * The next sound packet, up to its first NUL, valid until the next call. One that is too long is
 * empty. NULL at the end of the input, and after the output has failed.
 */
const char *packet_receive(struct connection *connection);

/* Escapes what the framing reserves, so `payload` may be any bytes. */
void packet_send(struct connection *connection, struct bytes payload);
void connection_free(struct connection *connection);

/* Reads a hexadecimal number that is followed by `end`, and moves past both. */
bool packet_number(const char **text, char end, uint64_t *value);
