/* Failure, growing arrays and little-endian byte buffers. Any failure ends the program. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define BIT(n) (UINT64_C(1) << (n))

/* The input line that die() names, if not 0. */
extern unsigned die_line;

__attribute__((noreturn, format(printf, 1, 2))) void die(const char *format, ...);
void *allocate(size_t count, size_t size);
char *copy_string(const char *text);
bool starts_with(const char *text, const char *prefix);
FILE *create_file(const char *name, const char *suffix);
void close_file(FILE *file);

#define LIST(type)                                                                                 \
	struct {                                                                                   \
		type *items;                                                                       \
		size_t count, capacity;                                                            \
	}

/* Appends a zeroed item and gives its address, which holds until the next append. */
#define list_add(list)                                                                             \
	((list)->items = list_grow((list)->items, (list)->count, &(list)->capacity,                \
				   sizeof(*(list)->items)),                                        \
	 &(list)->items[(list)->count++])

void *list_grow(void *items, size_t count, size_t *capacity, size_t item_size);

struct bytes {
	uint8_t *data;
	size_t size, capacity;
};

void put_bytes(struct bytes *out, const void *data, size_t size);
void put_fill(struct bytes *out, uint8_t byte, size_t count);
void put_number(struct bytes *out, uint64_t value, size_t size);
void put_u8(struct bytes *out, uint8_t value);
void put_u16(struct bytes *out, uint16_t value);
void put_u32(struct bytes *out, uint32_t value);
void put_u64(struct bytes *out, uint64_t value);
/* Writes text, its terminator and zeros up to a multiple of alignment. */
void put_string(struct bytes *out, const char *text, size_t alignment);
void put_hex(struct bytes *out, const char *digits);
size_t padding_to(size_t size, size_t alignment);

/* Uniform in [0, bound), and the same sequence on every platform. */
uint64_t random_below(uint64_t *state, uint64_t bound);
/* Between half and one and a half times the mean, and never 0. */
uint64_t random_around(uint64_t *state, uint64_t mean);
