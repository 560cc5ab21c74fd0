/*
 * engines-test FIRST COUNT [DIR]: both engines decode COUNT random streams of packets alike. With a
 * directory it writes them there too, as seeds for the fuzzer.
 */
#include <stdio.h>

#include "../fuzz/scenario.c" /* NOLINT(bugprone-suspicious-include) */
#include "base/text.h"

#define PACKETS 400

static uint32_t state;
static byte_vec trace;
static bool is_64_bit;

#define PUT(...)                                                                                   \
	do {                                                                                       \
		const uint8_t bytes[] = { __VA_ARGS__ };                                           \
		vec_append(&trace, bytes, sizeof(bytes));                                          \
	} while (0)

static uint8_t below(unsigned limit)
{
	return (uint8_t)(next_random(&state) % limit);
}

/* Mostly in the image of the current instruction set, and sometimes just outside. */
static void put_address(bool with_context)
{
	unsigned address =
		SCENARIO_ADDRESS + (is_64_bit ? 0 : SCENARIO_CODE_SIZE) + below(136) * 4u - 16;
	bool thumb = !is_64_bit && below(2), wide = below(2);
	uint8_t low = address >> (thumb ? 1 : 2) & 0x7f,
		high = (uint8_t)(address >> (thumb ? 8 : 9));

	if (!with_context && below(4)) {
		if (below(4))
			PUT(0x95 + thumb, low | 0x80, high);
		else if (below(2))
			PUT(0x95 + thumb, low);
		else
			PUT(0x90 + below(3));
		return;
	}
	PUT((with_context ? 0x82 : 0x9a) + thumb + 3 * wide, low, high, 0, 0);
	if (wide)
		PUT(0, 0, 0, 0);
	if (with_context)
		PUT(0xa0 | is_64_bit << 4 | below(3), below(3), 0, 0, 0);
}

static void put_sync(void)
{
	PUT(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 0x01, 0x09, 0, below(100));
	if (!below(4))
		PUT(0xf6 + below(2));
	if (below(2))
		PUT(0x04);
	put_address(true);
}

static void put_rare_packet(void)
{
	switch (below(14)) {
	case 0:
		PUT(0x00, below(2) ? 0x05 : 0x03);
		put_sync();
		break;
	case 1:
		PUT(below(256));
		break;
	case 2:
		PUT(0x2d + below(19), below(4));
		break;
	case 3:
		is_64_bit = below(3);
		put_address(true);
		break;
	case 4:
		PUT(0x04);
		put_address(below(2));
		break;
	case 5:
		PUT(0x81, 0x20 | is_64_bit << 4 | below(3));
		break;
	case 6:
		PUT(below(2) ? 0x07 : 0x70 + below(16));
		break;
	case 7:
		PUT(0x10 + below(16));
		break;
	case 8:
		/* Q packets and source addresses, in their short forms. */
		PUT(below(2) ? 0xa5 + below(2) : 0xb4 + below(2), below(128));
		if (trace.items[trace.count - 2] < 0xb0)
			PUT(below(6));
		break;
	case 9:
		PUT(0x0a + below(6), below(128), below(128));
		break;
	default:
		put_sync();
	}
}

static void put_packet(void)
{
	unsigned kind = below(100);

	if (kind < 45) {
		PUT(below(4) ? 0xf6 + below(10) : 0xc0 + below(64));
	} else if (kind < 80) {
		put_address(false);
	} else if (kind < 86) {
		PUT(0x02, 0x80 | below(128), below(128));
	} else if (kind < 90) {
		PUT(0x06, (below(2) ? 0x01 : 0x40) | (below(2) ? 2 : 14) << 1);
		put_address(!below(16));
		put_address(below(2));
	} else {
		put_rare_packet();
	}
}

/* ETMv3 and PTM: syncs, atoms, and branches with exceptions that may cancel. */
static void put_older_packet(void)
{
	unsigned kind = below(100),
		 address = SCENARIO_ADDRESS + SCENARIO_CODE_SIZE + below(130) * 4u;
	uint8_t low = address & 0xff, high = (uint8_t)(address >> 8);

	if (kind < 10)
		PUT(0, 0, 0, 0, 0, 0x80, 0x08, 0x01 | below(4) << 5, low | below(2), high, 0, 0);
	else if (kind < 65)
		PUT(0x80 | below(4) << 2 | below(2) << 6);
	else if (kind < 75)
		PUT(low | 0x81, (address >> 7 & 0x7f) | 0x80, 0x80, 0x80, 0x10);
	else if (kind < 90)
		PUT(low | 0x81, (address >> 7 & 0x7f) | 0x80, 0x80, 0x80, 0x50, below(64));
	else
		PUT(kind < 98 ? 0x76 : below(256));
}

static void save(const char *directory, unsigned seed)
{
	autofree char *path = xasprintf("%s/seed-%u", directory, seed);
	autoclose int fd = creat(path, 0666);

	if (!file_write(fd, trace.items, trace.count))
		abort();
}

static bool check(unsigned seed, const char *directory)
{
	struct scenario scenario;

	state = seed * 2654435761u;
	trace.count = 0;
	is_64_bit = below(3);
	PUT(below(256), below(256));
	scenario_init(&scenario, trace.items[0], trace.items[1]);
	put_sync();
	for (unsigned i = 0; i < PACKETS; i++)
		(scenario.source.protocol < PROTOCOL_ETM4 ? put_older_packet : put_packet)();
	if (directory)
		save(directory, seed);
	return scenario_verify(&scenario, (struct bytes){ trace.items + 2, trace.count - 2 });
}

int main(int argc, char **argv)
{
	uint64_t first, count;
	int status = 0;

	if (argc < 3 || !parse_number(argv[1], &first) || !parse_number(argv[2], &count))
		return 2;
	for (unsigned seed = (unsigned)first; seed < first + count; seed++) {
		if (check(seed, argv[3]))
			continue;
		printf("the engines differ on seed %u\n", seed);
		status = 1;
	}
	vec_free(&trace);
	return status;
}
