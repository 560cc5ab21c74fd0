#include "etm/etm4.h"

#define EXCEPTION_IRQ 14

uint8_t *etm4_put_sync(uint8_t *to)
{
	static const uint8_t packets[] = { [ETM4_SYNC_SIZE - 1] = 0x80, 0x01, 0x00 };

	return mempcpy(to, packets, sizeof(packets));
}

/* `header` is that of instruction set 0, and the next one is that of set 1. */
static uint8_t *put_address(uint8_t *to, uint8_t header, uint64_t address, bool set_1)
{
	*to++ = (uint8_t)(header + set_1);
	memcpy(to, &address, sizeof(address));
	to[0] = address >> (set_1 ? 1 : 2) & 0x7f;
	if (!set_1)
		to[1] = address >> 9 & 0x7f;
	return to + sizeof(address);
}

uint8_t *etm4_put_start(uint8_t *to, const struct etm4_grammar *grammar, uint64_t address,
			enum isa isa)
{
	size_t ids = (size_t)grammar->vmid_size + grammar->context_id_size;

	to = put_address(to, 0x85, address, isa == ISA_T32);
	*to++ = isa == ISA_A64 ? 0xf0 : 0xe0;
	memset(to, 0xff, ids);
	return to + ids;
}

uint8_t *etm4_put_atom(uint8_t *to)
{
	*to++ = 0xf7;
	return to;
}

uint8_t *etm4_put_commit(uint8_t *to)
{
	*to++ = 0x2d;
	*to++ = 1;
	return to;
}

uint8_t *etm4_put_interrupt(uint8_t *to, uint64_t return_address)
{
	*to++ = 0x06;
	*to++ = EXCEPTION_IRQ << 1 | 1;
	return put_address(to, 0x9d, return_address, true);
}
