#include "disclaim/owner/owned_pages.h"
