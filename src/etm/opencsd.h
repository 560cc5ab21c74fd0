/*
 * The adapter: all use of OpenCSD goes through here, in this project's terms. Objects may be made
 * and freed on any thread, and each is used by one thread at a time.
 */
#pragma once

#include "etm/etm4.h"

const char *opencsd_version(void);

/* A packet lister, an ETMv4 parser or a decoder, for one source. */
struct opencsd;

/* Takes NULL. */
void opencsd_close(struct opencsd *opencsd);

/* Forgets all trace. The next byte has this index. */
void opencsd_reset(struct opencsd *opencsd, uint32_t index);

/* For a lister or decoder: bytes that follow the last ones. After bad data it seeks a sync. */
void opencsd_feed(struct opencsd *opencsd, struct bytes bytes);

/* For a lister or decoder: ends the trace, and gives out what was held back. */
void opencsd_finish(struct opencsd *opencsd);

/* Valid during the callback. */
struct opencsd_packet {
	uint32_t index; /* of its first byte */
	struct bytes bytes;
	bool has_time;
	uint64_t time;
	bool restarts; /* trace was off or lost before it */
	bool is_sync;
	bool is_bad; /* it breaks the protocol, or precedes the first sync */

	/* private */
	const void *packet;
};

typedef void packet_callback(void *self, const struct opencsd_packet *packet);

/* Makes a lister. Fails for a source that is not instruction trace. */
struct error *opencsd_open_packets(struct opencsd **opened, const struct source_record *source,
				   packet_callback *callback, void *self);

/* OpenCSD's own description of a packet. */
void opencsd_describe(const struct opencsd *opencsd, const struct opencsd_packet *packet,
		      char *text, size_t size);

/* For an ETMv4 or ETE source. After each reset, give it every packet from a sync on. */
struct opencsd *opencsd_open_parser(const struct source_record *source);

/*
 * Replaces the fields that etm4_parse() gave for these bytes with OpenCSD's reading of them. The
 * packet becomes a bad one if OpenCSD does not take the bytes for one packet.
 */
void opencsd_parse(struct opencsd *opencsd, struct bytes bytes, struct packet_fields *fields);

/*
 * OpenCSD's whole decoder, for ETMv3 and PTM; ETMv4 gets none of the analyzer's corrections. Fails
 * for a configuration that OpenCSD cannot decode, such as data trace.
 */
struct error *opencsd_open_decoder(struct opencsd **opened, const struct source_record *source,
				   const struct decoder_client *client, void *self);

/* A decoder caches code, so it must be told when the same address may hold other code. */
void opencsd_forget_code(struct opencsd *opencsd);
