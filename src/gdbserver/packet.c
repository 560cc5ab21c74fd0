#include "gdbserver/packet.h"

#include <ctype.h>
#include <errno.h>

#define ESCAPE '}'
#define ESCAPE_MASK 0x20

bool packet_number(const char **text, char end, uint64_t *value)
{
	char *rest;

	errno = 0;
	*value = strtoull(*text, &rest, 16);
	if (!isxdigit((unsigned char)**text) || errno || *rest != end)
		return false;
	*text = rest + (end != '\0');
	return true;
}

static void transmit(struct connection *connection, const void *data, size_t size)
{
	output_write(connection->out, data, size);
	output_flush(connection->out);
}

/* Reads what follows a $. Returns whether its checksum is right. */
static bool read_packet(struct connection *connection)
{
	size_t length = 0;
	uint8_t sum = 0;
	char stated[3] = "";
	uint64_t value;

	for (int c; (c = getc(connection->in)) != EOF && c != '#'; length++) {
		sum += (uint8_t)c;
		if (length < PACKET_SIZE)
			connection->request[length] = (char)c;
	}
	connection->request[length <= PACKET_SIZE ? length : 0] = '\0';
	return fread(stated, 2, 1, connection->in) &&
	       packet_number(&(const char *){ stated }, '\0', &value) && value == sum;
}

/* Between packets, gdb's Ctrl-C is ignored like any other byte: every request is soon answered. */
const char *packet_receive(struct connection *connection)
{
	for (int c; !connection->out->error && (c = getc(connection->in)) != EOF;) {
		if (c == '-' && !connection->no_acks)
			transmit(connection, connection->sent.items, connection->sent.count);
		if (c != '$')
			continue;

		bool sound = read_packet(connection);

		if (!connection->no_acks)
			transmit(connection, sound ? "+" : "-", 1);
		if (sound)
			return connection->request;
	}
	return NULL;
}

void packet_send(struct connection *connection, struct bytes payload)
{
	byte_vec *sent = &connection->sent;
	uint8_t sum = 0;
	char trailer[4];

	sent->count = 0;
	vec_push(sent, '$');
	for (size_t i = 0; i < payload.size; i++) {
		uint8_t c = payload.data[i];
		bool reserved = c == '$' || c == '#' || c == '*' || c == ESCAPE;

		if (reserved)
			vec_push(sent, ESCAPE);
		vec_push(sent, reserved ? c ^ ESCAPE_MASK : c);
	}
	for (size_t i = 1; i < sent->count; i++)
		sum += sent->items[i];
	vec_append(sent, (const uint8_t *)trailer,
		   (size_t)snprintf(trailer, sizeof(trailer), "#%02x", sum));
	transmit(connection, sent->items, sent->count);
}

void connection_free(struct connection *connection)
{
	vec_free(&connection->sent);
}
