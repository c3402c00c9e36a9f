/* The data that page/bar.js shows above the report. That file describes the fields. */
#pragma once

#include <stdio.h>

#include "collector/serve/live_view.h"

void put_live_json(FILE *out, const struct live_view *view, double refresh_seconds);
