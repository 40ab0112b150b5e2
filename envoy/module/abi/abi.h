//go:build module

// The functions of Envoy 1.40 that the module calls. Envoy declares them in
// source/extensions/dynamic_modules/abi/abi.h. Here its opaque pointers are integers, and its enums are int.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct { const char* data; size_t size; } buffer;
typedef struct { buffer name, value; } header;

enum { RECEIVED_REQUEST, BUFFERED_REQUEST, RECEIVED_RESPONSE, BUFFERED_RESPONSE };

// What a hook returns. Only a body's hook has the last two.
enum { CONTINUE = 0, STOP = 1, STOP_AND_BUFFER = 1, STOP_AND_WATERMARK = 2 };

size_t envoy_dynamic_module_callback_http_get_headers_size(uintptr_t stream, int part);
bool envoy_dynamic_module_callback_http_get_headers(uintptr_t stream, int part, header* result);
bool envoy_dynamic_module_callback_http_set_header(uintptr_t stream, int part, buffer name, buffer value);

size_t envoy_dynamic_module_callback_http_get_body_chunks_size(uintptr_t stream, int body);
bool envoy_dynamic_module_callback_http_get_body_chunks(uintptr_t stream, int body, buffer* result);
bool envoy_dynamic_module_callback_http_drain_body(uintptr_t stream, int body, size_t size);
bool envoy_dynamic_module_callback_http_append_body(uintptr_t stream, int body, buffer data);

bool envoy_dynamic_module_callback_http_filter_get_attribute_string(uintptr_t stream, int attribute, buffer* result);
void envoy_dynamic_module_callback_http_set_dynamic_metadata_string(uintptr_t stream, buffer space, buffer key, buffer value);

void envoy_dynamic_module_callback_http_clear_route_cache(uintptr_t stream);
void envoy_dynamic_module_callback_http_filter_continue_decoding(uintptr_t stream);
void envoy_dynamic_module_callback_http_send_response(uintptr_t stream, uint32_t status, header* headers, size_t count, buffer body, buffer details);

uintptr_t envoy_dynamic_module_callback_http_filter_scheduler_new(uintptr_t stream);
void envoy_dynamic_module_callback_http_filter_scheduler_commit(uintptr_t scheduler, uint64_t event);
void envoy_dynamic_module_callback_http_filter_scheduler_delete(uintptr_t scheduler);
