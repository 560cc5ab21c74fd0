#include "decode/blocks/probe.h"

#define TRCIDR2_WFX_MODE (1u << 31)

/* OpenCSD asks for a page at a time, and a block is seldom longer than this. */
#define READ_SIZE 64

/* As little-endian bytes: RET in A64; and a word that is a branch in both A32 and T32. */
#define A64_BRANCH 0xd65f03c0
#define A32_T32_BRANCH 0xea00e000

struct probe {
	struct opencsd *opencsd;
	struct etm4_grammar grammar;
	struct memory *memory;

	/* The question being asked, and its answer. */
	const struct view *view;
	struct extent extent;
	bool wants_target;
	struct walk walk;
};

unsigned dialect_of(const struct source_record *source)
{
	bool wfx_takes_atom = source->idr2 & TRCIDR2_WFX_MODE && etm4_version(source) >= 0x43;
	bool return_stack = source->config & TRCCONFIGR_RETURN_STACK;

	return source->arch | (unsigned)source->profile << 2 | (unsigned)wfx_takes_atom << 4 |
	       (unsigned)return_stack << 5;
}

static void on_element(void *self, const struct element *element)
{
	struct probe *probe = self;

	if (element->kind == ELEMENT_RANGE && probe->wants_target) {
		probe->walk.target = element->block.address;
		probe->walk.target_isa = element->block.isa;
	} else if (element->kind == ELEMENT_RANGE) {
		probe->walk.block = element->block;
	} else if (element->kind == ELEMENT_UNREADABLE) {
		probe->walk.runs_off = true;
	}
}

static size_t on_read(void *self, uint64_t address, UNUSED int level, void *to, size_t size)
{
	struct probe *probe = self;

	if (!probe->wants_target)
		return memory_fetch(probe->memory, probe->view, &probe->extent, address, to,
				    MIN(size, READ_SIZE));

	/* Only the start of the range at the target matters, so it may as well end at once. */
	uint32_t branch = probe->walk.block.isa == ISA_A64 ? A64_BRANCH : A32_T32_BRANCH;

	memcpy(to, &branch, sizeof(branch));
	return sizeof(branch);
}

struct probe *probe_new(const struct source_record *source, struct memory *memory)
{
	static const struct opencsd_client client = { on_element, on_read };
	struct probe *probe = xcalloc(1, sizeof(*probe));
	struct source_record plain = *source;

	/* Without options or speculation, OpenCSD has nothing to refuse. */
	plain.config = plain.idr8 = 0;
	probe->memory = memory;
	etm4_grammar_init(&probe->grammar, &plain);
	error_free(opencsd_open_decoder(&probe->opencsd, &plain, &client, probe));
	must_have(probe->opencsd);

	uint8_t script[ETM4_SCRIPT_SIZE];

	opencsd_feed(probe->opencsd,
		     (struct bytes){ script, (size_t)(etm4_put_sync(script) - script) });
	return probe;
}

void probe_free(struct probe *probe)
{
	if (probe)
		opencsd_close(probe->opencsd);
	free(probe);
}

/* The context that begins each question also makes OpenCSD drop the code that it has cached. */
static uint8_t *begin_question(struct probe *probe, uint8_t *script, const struct view *view,
			       uint64_t address, enum isa isa)
{
	probe->view = view;
	probe->extent = (struct extent){ 0 };
	probe->wants_target = false;
	probe->walk = (struct walk){ .block = { .address = address, .isa = (uint8_t)isa } };
	return etm4_put_start(script, &probe->grammar, address, isa);
}

static void ask(struct probe *probe, const uint8_t *script, const uint8_t *end)
{
	opencsd_feed(probe->opencsd, (struct bytes){ script, (size_t)(end - script) });
}

struct walk probe_block(struct probe *probe, const struct view *view, uint64_t address,
			enum isa isa)
{
	uint8_t script[ETM4_SCRIPT_SIZE];

	ask(probe, script, etm4_put_atom(begin_question(probe, script, view, address, isa)));
	if (probe->walk.block.kind == BLOCK_JUMP || probe->walk.block.kind == BLOCK_CALL) {
		probe->wants_target = true;
		ask(probe, script, etm4_put_atom(script));
	}
	return probe->walk;
}

struct walk probe_until(struct probe *probe, const struct view *view, uint64_t address,
			enum isa isa, uint64_t end)
{
	uint8_t script[ETM4_SCRIPT_SIZE];

	ask(probe, script,
	    etm4_put_interrupt(begin_question(probe, script, view, address, isa), end));
	return probe->walk;
}
