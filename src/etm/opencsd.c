#include <pthread.h>

#include "etm/opencsd_tree.h"

/* Any valid one will do: a tree has a single source. */
#define TRACE_ID 0x10

static pthread_mutex_t trees_lock = PTHREAD_MUTEX_INITIALIZER;

const char *opencsd_version(void)
{
	return ocsd_get_version_str();
}

uint32_t opencsd_version_number(void)
{
	return ocsd_get_version();
}

static ocsd_err_t create_decoder(struct opencsd *opencsd, int flags)
{
	static const ocsd_arch_version_t versions[] = {
		[CORE_V7] = ARCH_V7,
		[CORE_V8] = ARCH_V8,
		[CORE_V8_3] = ARCH_V8r3,
		[CORE_AA64] = ARCH_AA64,
	};
	static const ocsd_core_profile_t profiles[] = {
		[PROFILE_A] = profile_CortexA,
		[PROFILE_R] = profile_CortexR,
		[PROFILE_M] = profile_CortexM,
	};
	const struct source_record *source = &opencsd->source;
	ocsd_arch_version_t arch = versions[source->arch];
	ocsd_core_profile_t profile = profiles[source->profile];
	ocsd_etmv3_cfg etm3 = { source->etmidr, source->config, source->etmccer,
				TRACE_ID,	arch,		profile };
	ocsd_ptm_cfg ptm = { source->etmidr, source->config, source->etmccer,
			     TRACE_ID,	     arch,	     profile };

	/* OpenCSD's ETE is its ETMv4 at version 5, and only the latter can list packets in C. */
	ocsd_etmv4_cfg etm4 = {
		.reg_idr0 = source->idr0,
		.reg_idr1 = (source->idr1 & ~0xff0u) | etm4_version(source) << 4,
		.reg_idr2 = source->idr2,
		.reg_idr8 = source->idr8,
		.reg_configr = source->config,
		.reg_traceidr = TRACE_ID,
		.arch_ver = arch,
		.core_prof = profile,
	};

	if (source->protocol == PROTOCOL_ETM3)
		return ocsd_dt_create_decoder(opencsd->tree, OCSD_BUILTIN_DCD_ETMV3, flags, &etm3,
					      &opencsd->id);
	if (source->protocol == PROTOCOL_PTM)
		return ocsd_dt_create_decoder(opencsd->tree, OCSD_BUILTIN_DCD_PTM, flags, &ptm,
					      &opencsd->id);
	return ocsd_dt_create_decoder(opencsd->tree, OCSD_BUILTIN_DCD_ETMV4I, flags, &etm4,
				      &opencsd->id);
}

struct error *opencsd_tree_open(struct opencsd **opened, const struct opencsd *initial,
				int create_flags, ocsd_err_t (*attach)(struct opencsd *))
{
	static bool silenced;

	if (!source_traces_instructions(&initial->source))
		return error_new("%s is not instruction trace",
				 protocol_names[initial->source.protocol]);

	struct opencsd *opencsd = xmemdup(initial, sizeof(*initial));

	pthread_mutex_lock(&trees_lock);
	/* Every tree logs to one object, which has no lock; at this level it stores nothing. */
	if (!silenced)
		ocsd_def_errlog_init(OCSD_ERR_SEV_NONE, false);
	silenced = true;
	opencsd->tree = must_have(ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0));

	ocsd_err_t code = create_decoder(opencsd, create_flags) ?: attach(opencsd);

	pthread_mutex_unlock(&trees_lock);
	if (code) {
		char text[256];

		ocsd_err_str(code, text, sizeof(text));
		opencsd_close(opencsd);
		return error_new("OpenCSD refuses its configuration: %s", text);
	}
	*opened = opencsd;
	opencsd_reset(opencsd, 0);
	return NULL;
}

void opencsd_close(struct opencsd *opencsd)
{
	if (!opencsd)
		return;
	pthread_mutex_lock(&trees_lock);
	ocsd_destroy_dcd_tree(opencsd->tree);
	pthread_mutex_unlock(&trees_lock);
	free(opencsd);
}

bool opencsd_tree_feed(struct opencsd *opencsd, struct bytes *bytes)
{
	uint32_t size = (uint32_t)MIN(bytes->size, MIB), used = 0;
	ocsd_datapath_resp_t response = ocsd_dt_process_data(
		opencsd->tree, OCSD_OP_DATA, opencsd->index, size, bytes->data, &used);
	bool goes_on = used && !OCSD_DATA_RESP_IS_FATAL(response);

	used = MIN(MAX(used, 1), size);
	opencsd->index += used;
	bytes->data += used;
	bytes->size -= used;
	return goes_on;
}

void opencsd_tree_reset(struct opencsd *opencsd)
{
	ocsd_dt_process_data(opencsd->tree, OCSD_OP_RESET, 0, 0, NULL, NULL);
}

void opencsd_reset(struct opencsd *opencsd, uint32_t index)
{
	opencsd_tree_reset(opencsd);
	if (opencsd->client && source_is_etm4(&opencsd->source))
		opencsd_prime(opencsd);
	opencsd->index = index;
	opencsd->context_index = index - 1;
}

void opencsd_feed(struct opencsd *opencsd, struct bytes bytes)
{
	while (bytes.size) {
		if (opencsd_tree_feed(opencsd, &bytes))
			continue;
		if (opencsd->client)
			opencsd->client->element(opencsd->self,
						 &(struct element){ .kind = ELEMENT_LOST,
								    .index = opencsd->index,
								    .number = GAP_BAD_PACKET });
		opencsd_reset(opencsd, opencsd->index);
	}
}

void opencsd_finish(struct opencsd *opencsd)
{
	ocsd_dt_process_data(opencsd->tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
}
