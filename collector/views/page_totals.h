/* Each process's GPU time by module, operator and range. page/data.js describes the form. */
#pragma once

#include <stdio.h>

#include "collector/advice/report.h"

void put_totals_json(FILE *out, const struct estimate *estimate);
