#pragma once

/*
 * A C++ or Rust name as perf shows it, without parameters or hash, for the caller to free. A suffix
 * such as @plt is kept. NULL if the name is not mangled.
 */
char *demangle(const char *linkage_name);
