#pragma once

#include "core/api/plans.hpp"

namespace aloft::ctl {

/// A row for each cloud or context, accelerator and spot choice, and then the other instance types that fit.
void print_plan(const api::plan& plan);

void print_prices(const std::vector<api::price>& prices);

/// One line, unless there are none.
void say_ages(const std::vector<api::catalog_origin>& catalogs);

} // namespace aloft::ctl
