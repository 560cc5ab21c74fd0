#include "image/elf/demangle.h"

#include <setjmp.h>

#include "base/vec.h"

/* demangle.h needs nothing of libiberty.h, whose xrealloc() and xmemdup() clash with ours. */
#define LIBIBERTY_H
#include <libiberty/demangle.h>

/* Back references let a short name stand for more text than memory holds. */
#define MAX_DEMANGLED (16 * KIB)

typedef int demangler(const char *mangled, int options, demangle_callbackref callback, void *self);

struct demangling {
	byte_vec text;
	jmp_buf too_long;
};

static void append(const char *piece, size_t size, void *self)
{
	struct demangling *demangling = self;

	if (demangling->text.count + size > MAX_DEMANGLED)
		longjmp(demangling->too_long, 1);
	vec_append(&demangling->text, piece, size);
}

/* libiberty's limit on recursion stays on, so a C++ name of over 1024 bytes is left as it is. */
static bool run(demangler *language, const char *name, struct demangling *demangling)
{
	demangling->text.count = 0;
	if (setjmp(demangling->too_long))
		return false;
	return language(name, DMGL_NO_OPTS, append, demangling);
}

char *demangle(const char *linkage_name)
{
	if (*linkage_name != '_')
		return NULL;

	const char *suffix = strchrnul(linkage_name, '@');
	autofree char *name = must_have(strndup(linkage_name, (size_t)(suffix - linkage_name)));
	struct demangling demangling = { 0 };

	/* Rust first: its older names are C++ names too. */
	if (run(rust_demangle_callback, name, &demangling) ||
	    run(cplus_demangle_v3_callback, name, &demangling))
		vec_append(&demangling.text, suffix, strlen(suffix) + 1);
	else
		vec_free(&demangling.text);
	return (char *)demangling.text.items;
}
