/* A function's name as programmers write it. */
#pragma once

#define MR_DEMANGLED_BYTES 1024

/* Demangles C++, drops a version and suffixes such as ".cold", and cuts to fit. */
void mr_demangle(const char *symbol, char name[MR_DEMANGLED_BYTES]);
