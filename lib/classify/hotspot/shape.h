/* HotSpot's largest areas from smaps alone, for when its tables cannot be read. */
#pragma once

#include "classify/classifier.h"

void mr_vm_claim_archive_files(struct mr_scene *scene);

/* Only a heap with compressed references can be told by its place. */
void mr_vm_guess_heap(struct mr_scene *scene, const struct mr_module *jvm);
void mr_vm_guess_code_cache(struct mr_scene *scene);
void mr_vm_guess_metaspace(struct mr_scene *scene);
