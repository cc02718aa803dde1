/* cgo has no word for const. Through these names, the compiler checks each export against drmaa.h. */
#pragma once

#include <stdlib.h>

#include "drmaa.h"

typedef const char const_char;
typedef const drmaa_job_template_t const_template;

extern char **environ;

/* Only their addresses count, but Go's generics need complete types. */
struct drmaa_job_template_s { char unused; };
struct drmaa_attr_names_s { char unused; };
struct drmaa_attr_values_s { char unused; };
struct drmaa_job_ids_s { char unused; };
