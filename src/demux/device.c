#include "demux/device.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"
#include "demux/units.h"

char *snapshot_path(const char *directory, const char *file)
{
	char *path = *file == '/' ? xstrdup(file) : xasprintf("%s/%s", directory, file);

	/* Debuggers run on Windows too. */
	for (char *at = path + strlen(path) - strlen(file); (at = strchr(at, '\\'));)
		*at = '/';
	return path;
}

const char *open_failure(void)
{
	return errno == EINVAL ? "not a regular file" : strerror(errno);
}

struct error *device_load(struct device *device, int fd, const char *file)
{
	*device = (struct device){ .name = "", .class = "", .type = "", .cpu = NONE };
	TRY(ini_load(&device->ini, fd, file));

	const struct ini_section *section = ini_section(&device->ini, "device");

	device->name = ini_value(section, "name") ?: "";
	device->class = ini_value(section, "class") ?: "";
	device->type = ini_value(section, "type") ?: "";
	return *device->name ? NULL : error_new("%s: no name in a [device] section", file);
}

struct error *device_describe_unit(const struct device *device, const struct device *core,
				   struct source_record *unit)
{
	const struct ini_section *registers = ini_section(&device->ini, "regs");

	*unit = unit_defaults(unit_protocol(device->type));
	if (unit->protocol == PROTOCOL_UNKNOWN)
		warn_user("%s: trace of type '%s' is not supported", device->ini.name,
			  device->type);
	if (core && !unit_set_core(unit, core->type))
		warn_user("%s: core type '%s' is not known; taking it for an A-profile one",
			  core->ini.name, core->type);
	if (core)
		unit->cpu = core->cpu;
	vec_each(entry, &registers->entries) {
		uint64_t value = 0;

		if (!unit_has_register(unit, entry->key))
			continue;
		TRY(ini_number(&device->ini, registers, entry->key, &value));
		unit_set_register(unit, entry->key, (uint32_t)value);
	}
	return NULL;
}

/* The names, and the rule that any other means every space, are OpenCSD's. */
static uint8_t parse_spaces(const char *name)
{
	static const struct {
		const char *name;
		uint8_t spaces;
	} known[] = {
		{ "EL1S", SPACE_EL1_SECURE },
		{ "SP", SPACE_EL1_SECURE },
		{ "EL1N", SPACE_EL1 },
		{ "NP", SPACE_EL1 },
		{ "P", SPACE_EL1 },
		{ "EL1R", SPACE_EL1_REALM },
		{ "EL2S", SPACE_EL2_SECURE },
		{ "EL2", SPACE_EL2 },
		{ "EL2N", SPACE_EL2 },
		{ "H", SPACE_EL2 },
		{ "EL2R", SPACE_EL2_REALM },
		{ "EL3", SPACE_EL3 },
		{ "ROOT", SPACE_EL3 },
		{ "S", SPACE_EL1_SECURE | SPACE_EL2_SECURE | SPACE_EL3 },
		{ "N", SPACE_EL1 | SPACE_EL2 },
		{ "R", SPACE_EL1_REALM | SPACE_EL2_REALM },
	};

	for (size_t i = 0; name && i < ARRAY_SIZE(known); i++)
		if (strcasecmp(name, known[i].name) == 0)
			return known[i].spaces;
	return SPACE_ANY;
}

static struct error *write_dump(const struct device *device, const struct ini_section *dump,
				const char *directory, struct output *out)
{
	const struct ini *ini = &device->ini;
	const char *file = ini_value(dump, "file");

	if (!file || !ini_value(dump, "address"))
		return error_new("%s: [%s] needs a file and an address", ini->name, dump->name);

	autofree char *path = snapshot_path(directory, file);
	struct map_record map = { .pid = NONE,
				  .tid = NONE,
				  .kind = MAP_DUMP,
				  .spaces = parse_spaces(ini_value(dump, "space")),
				  .cpu = device->cpu,
				  .path = path };
	struct stat status;

	TRY(ini_number(ini, dump, "address", &map.start));
	TRY(ini_number(ini, dump, "length", &map.size));
	TRY(ini_number(ini, dump, "offset", &map.offset));

	autoclose int fd = file_open_regular(path);

	if (fd < 0 || fstat(fd, &status)) {
		warn_user("%s: %s; going on without this memory dump of %s", path, open_failure(),
			  device->name);
		return NULL;
	}

	uint64_t available = subtract_saturating((uint64_t)status.st_size, map.offset);

	map.size = map.size ? MIN(map.size, available) : available;
	if (map.size)
		RECORD_WRITE(out, FRAME_MAP, map, map);
	return NULL;
}

struct error *device_write_dumps(struct device *device, const char *directory, struct output *out)
{
	if (device->dumped)
		return NULL;
	device->dumped = true;
	vec_each(section, &device->ini.sections)
		if (strncasecmp(section->name, "dump", strlen("dump")) == 0)
			TRY(write_dump(device, section, directory, out));
	return NULL;
}
