//go:build module

package abi

// #include "abi.h"
import "C"

import (
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"mcpgate/envoy/module"
	"mcpgate/mcpcore"
)

// stream implements [module.Stream]. Envoy copies what it is given before a call returns.
type stream struct {
	envoy     C.uintptr_t
	scheduler C.uintptr_t
}

// open is for when the request reaches the filter. Before that, Envoy has no thread to give the scheduler.
func (s *stream) open() {
	s.scheduler = C.envoy_dynamic_module_callback_http_filter_scheduler_new(s.envoy)
}

func (s *stream) close() {
	if s.scheduler != 0 {
		C.envoy_dynamic_module_callback_http_filter_scheduler_delete(s.scheduler)
	}
}

func (s *stream) Wake() { C.envoy_dynamic_module_callback_http_filter_scheduler_commit(s.scheduler, 0) }

// lend gives Envoy a null pointer for an empty string.
func lend(text string) C.buffer {
	if text == "" {
		return C.buffer{}
	}
	return C.buffer{data: (*C.char)(unsafe.Pointer(unsafe.StringData(text))), size: C.size_t(len(text))}
}

func lendBytes(data []byte) C.buffer { return lend(unsafe.String(unsafe.SliceData(data), len(data))) }

// view is Envoy's own memory, and is good until the next call that changes the stream.
func view(b C.buffer) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(b.data)), b.size) }

func (s *stream) Headers(part module.Part) mcpcore.Headers {
	count := C.envoy_dynamic_module_callback_http_get_headers_size(s.envoy, C.int(part))
	if count == 0 {
		return nil
	}
	theirs := make([]C.header, count)
	C.envoy_dynamic_module_callback_http_get_headers(s.envoy, C.int(part), &theirs[0])
	var size C.size_t
	for _, h := range theirs {
		size += h.name.size + h.value.size
	}
	var all strings.Builder // one allocation for all of them
	all.Grow(int(size))
	keep := func(b C.buffer) string {
		all.Write(view(b))
		return all.String()[all.Len()-int(b.size):]
	}
	headers := make(mcpcore.Headers, count)
	for i, h := range theirs {
		headers[i] = mcpcore.Header{Name: keep(h.name), Value: keep(h.value)}
	}
	return headers
}

func (s *stream) SetHeader(part module.Part, name, value string) {
	C.envoy_dynamic_module_callback_http_set_header(s.envoy, C.int(part), lend(name), lend(value))
}

func (s *stream) Attribute(attribute module.Attribute) string {
	var value C.buffer
	if !C.envoy_dynamic_module_callback_http_filter_get_attribute_string(s.envoy, C.int(attribute), &value) { //nolint:gocritic // it objects to the code that cgo writes
		return ""
	}
	return string(view(value))
}

func (s *stream) SetMetadata(namespace, key, value string) {
	C.envoy_dynamic_module_callback_http_set_dynamic_metadata_string(s.envoy, lend(namespace), lend(key), lend(value))
}

// TakeBody reads what Envoy has buffered, and then what came with this event. Those may be one
// buffer, which is empty by the second look.
func (s *stream) TakeBody(part module.Part) []byte {
	if part == module.Request {
		return s.take(s.take(nil, C.BUFFERED_REQUEST), C.RECEIVED_REQUEST)
	}
	return s.take(s.take(nil, C.BUFFERED_RESPONSE), C.RECEIVED_RESPONSE)
}

func (s *stream) take(body []byte, from C.int) []byte {
	count := C.envoy_dynamic_module_callback_http_get_body_chunks_size(s.envoy, from)
	if count == 0 {
		return body
	}
	chunks := make([]C.buffer, count)
	C.envoy_dynamic_module_callback_http_get_body_chunks(s.envoy, from, &chunks[0])
	var size C.size_t
	for _, chunk := range chunks {
		size += chunk.size
	}
	body = slices.Grow(body, int(size))
	for _, chunk := range chunks {
		body = append(body, view(chunk)...)
	}
	C.envoy_dynamic_module_callback_http_drain_body(s.envoy, from, size)
	return body
}

func (s *stream) SetRequestBody(body []byte) {
	if len(body) > 0 {
		C.envoy_dynamic_module_callback_http_append_body(s.envoy, C.BUFFERED_REQUEST, lendBytes(body))
	}
	C.envoy_dynamic_module_callback_http_clear_route_cache(s.envoy)
}

func (s *stream) ContinueRequest() {
	C.envoy_dynamic_module_callback_http_filter_continue_decoding(s.envoy)
}

func (s *stream) Respond(reply *mcpcore.Reply, details string) {
	var pinner runtime.Pinner // C may be given pointers inside Go's memory only if they are pinned
	defer pinner.Unpin()
	headers := make([]C.header, len(reply.Headers))
	for i, h := range reply.Headers {
		headers[i] = C.header{name: lend(h.Name), value: lend(h.Value)}
		pinner.Pin(headers[i].name.data)
		pinner.Pin(headers[i].value.data)
	}
	C.envoy_dynamic_module_callback_http_send_response(s.envoy, C.uint32_t(reply.Status), unsafe.SliceData(headers), C.size_t(len(headers)), lendBytes(reply.Body), lend(details))
}
