#include "flow/code_walk.h"

#include "flow/disasm.h"

bool code_walk_next(struct code_walk *walk)
{
	struct site *site = &walk->site;

	walk->it_state = site->isa == ISA_T32 ? it_state_after(walk->it_state, site->code) : 0;
	while (walk->next < walk->end && walk->next >= walk->isa_end) {
		walk->isa_end = walk->end;
		if (!debug_info_isa_at(walk->info, walk->next, &walk->isa, &walk->isa_end))
			walk->next = walk->isa_end;
	}
	if (walk->next >= walk->end)
		return false;
	*site = (struct site){ walk->next, walk->next, .isa = (uint8_t)walk->isa };

	size_t held = debug_info_read(walk->info, walk->next, site->code, sizeof(site->code));

	site->size = walk->isa == ISA_T32 && !t32_is_wide(site->code) ? 2 : 4;
	walk->next += site->size;
	return held >= site->size;
}
