//go:build module

// The hooks that Envoy requires and the gate has no use for. In C they cost no switch into Go.
// The caller clears up a C function's arguments, so none needs declaring.

#include "abi.h"

const char* envoy_dynamic_module_on_program_init(void) { return "v0.2.0"; }

void envoy_dynamic_module_on_http_filter_config_destroy(void) {}
void envoy_dynamic_module_on_http_filter_stream_complete(void) {}
void envoy_dynamic_module_on_http_filter_downstream_above_write_buffer_high_watermark(void) {}
void envoy_dynamic_module_on_http_filter_downstream_below_write_buffer_low_watermark(void) {}

void envoy_dynamic_module_on_http_filter_http_callout_done(void) {}
void envoy_dynamic_module_on_http_filter_http_stream_headers(void) {}
void envoy_dynamic_module_on_http_filter_http_stream_data(void) {}
void envoy_dynamic_module_on_http_filter_http_stream_trailers(void) {}
void envoy_dynamic_module_on_http_filter_http_stream_complete(void) {}
void envoy_dynamic_module_on_http_filter_http_stream_reset(void) {}
