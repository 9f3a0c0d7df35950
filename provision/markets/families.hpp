#pragma once

#include "core/catalog/catalog.hpp"

/// What the names of the large clouds' instance types imply. Each is a market's `complete`.
namespace aloft::markets {

void complete_aws(catalog& prices);
void complete_azure(catalog& prices);
void complete_oci(catalog& prices);
/// Also joins each accelerator, which the catalog prices alone, to the hosts that take it.
void complete_gcp(catalog& prices);

} // namespace aloft::markets
