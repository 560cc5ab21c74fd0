/* maps-test SEED: random copies and overlapping maps, compared with an array of each address. */
#include <stdio.h>

#include "machine/maps.h"

#define SETS 6
#define ADDRESSES 200
#define ROUNDS 3000

static struct maps *sets[SETS];
static unsigned models[SETS][ADDRESSES]; /* the round that last mapped the address, or 0 */

static unsigned below(unsigned limit)
{
	return (unsigned)random() % limit;
}

/* Each round's mapping has the round as its offset, so a run of equal rounds is one mapping. */
static bool agrees(unsigned set)
{
	const unsigned *model = models[set];
	size_t count = 0;

	for (unsigned start = 0, end; start < ADDRESSES; start = end) {
		struct mapping found = { .end = ADDRESSES };

		for (end = start + 1; end < ADDRESSES && model[end] == model[start]; end++)
			;
		count += model[start] != 0;
		if (maps_find(sets[set], start + below(end - start), &found) !=
			    (model[start] != 0) ||
		    found.start != start || found.end != end || found.map_offset != model[start])
			return false;
	}
	return count == maps_count(sets[set]);
}

static void change(unsigned round)
{
	unsigned set = below(SETS), other = below(SETS), start = below(ADDRESSES);
	unsigned end = start + 1 + below(below(8) ? 4 : 60);

	if (!below(10)) {
		struct maps *copy = maps_copy(sets[other]);

		maps_free(sets[set]);
		sets[set] = copy;
		memmove(models[set], models[other], sizeof(models[set]));
		return;
	}
	end = MIN(end, ADDRESSES);
	maps_add(&sets[set], &(struct mapping){ start, end, start, round, models });
	for (unsigned address = start; address < end; address++)
		models[set][address] = round;
}

int main(int argc, char **argv)
{
	srandom(argc > 1 ? (unsigned)strtoul(argv[1], NULL, 10) : 1);
	for (unsigned round = 1; round <= ROUNDS; round++) {
		change(round);
		for (unsigned set = 0; set < SETS; set++) {
			if (!agrees(set)) {
				fprintf(stderr, "set %u is wrong after round %u\n", set, round);
				return 1;
			}
		}
	}
	for (unsigned set = 0; set < SETS; set++)
		maps_free(sets[set]);
	return 0;
}
