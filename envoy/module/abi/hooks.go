//go:build module

// Package abi joins package module to Envoy's C interface. This file has the functions that
// Envoy calls, and stream.go those that call Envoy. Build a program that imports it with
// -buildmode=c-shared and the tag module.
package abi

// #include "abi.h"
import "C"

import (
	"runtime/cgo"

	"mcpgate/envoy/module"
)

// Start must be set by an init function. It is called once, when Envoy reads
// its configuration, and Envoy accepts no connection until it has returned.
var Start func() *module.Adapter

var adapter *module.Adapter

// An openFilter is what Envoy holds a handle to.
type openFilter struct {
	*module.Filter
	stream *stream
}

func filterOf(handle C.uintptr_t) *openFilter { return cgo.Handle(handle).Value().(*openFilter) }

func status(goOn bool, stop C.int) C.int {
	if goOn {
		return C.CONTINUE
	}
	return stop
}

//revive:disable:var-naming Envoy finds the hooks by these names.

//export envoy_dynamic_module_on_http_filter_config_new
func envoy_dynamic_module_on_http_filter_config_new(C.uintptr_t, C.buffer, C.buffer) C.uintptr_t {
	if adapter == nil {
		adapter = Start()
	}
	return 1 // anything but null
}

//export envoy_dynamic_module_on_http_filter_new
func envoy_dynamic_module_on_http_filter_new(_, envoy C.uintptr_t) C.uintptr_t {
	s := &stream{envoy: envoy}
	return C.uintptr_t(cgo.NewHandle(&openFilter{adapter.NewFilter(s), s}))
}

//export envoy_dynamic_module_on_http_filter_request_headers
func envoy_dynamic_module_on_http_filter_request_headers(_, filter C.uintptr_t, end C.bool) C.int {
	f := filterOf(filter)
	f.stream.open()
	f.RequestHeaders(bool(end))
	return C.STOP
}

//export envoy_dynamic_module_on_http_filter_request_body
func envoy_dynamic_module_on_http_filter_request_body(_, filter C.uintptr_t, end C.bool) C.int {
	if !end { // only of a request that is too large to buffer, and is being refused
		return C.STOP_AND_WATERMARK
	}
	return status(filterOf(filter).RequestEnded(), C.STOP_AND_BUFFER)
}

//export envoy_dynamic_module_on_http_filter_request_trailers
func envoy_dynamic_module_on_http_filter_request_trailers(_, filter C.uintptr_t) C.int {
	return status(filterOf(filter).RequestEnded(), C.STOP)
}

//export envoy_dynamic_module_on_http_filter_response_headers
func envoy_dynamic_module_on_http_filter_response_headers(_, filter C.uintptr_t, end C.bool) C.int {
	return status(filterOf(filter).ResponseHeaders(bool(end)), C.STOP)
}

//export envoy_dynamic_module_on_http_filter_response_body
func envoy_dynamic_module_on_http_filter_response_body(_, filter C.uintptr_t, end C.bool) C.int {
	return status(filterOf(filter).ResponseBody(bool(end)), C.STOP_AND_WATERMARK)
}

//export envoy_dynamic_module_on_http_filter_response_trailers
func envoy_dynamic_module_on_http_filter_response_trailers(_, filter C.uintptr_t) C.int {
	return status(filterOf(filter).ResponseBody(true), C.STOP)
}

//export envoy_dynamic_module_on_http_filter_local_reply
func envoy_dynamic_module_on_http_filter_local_reply(_, filter C.uintptr_t, status C.uint32_t, details C.buffer, reset C.bool) C.int { //nolint:revive // C allows only one parameter named _
	filterOf(filter).LocalReply()
	return C.CONTINUE
}

//export envoy_dynamic_module_on_http_filter_scheduled
func envoy_dynamic_module_on_http_filter_scheduled(_, filter C.uintptr_t, event C.uint64_t) { //nolint:revive // C allows only one parameter named _
	filterOf(filter).Woken()
}

//export envoy_dynamic_module_on_http_filter_destroy
func envoy_dynamic_module_on_http_filter_destroy(filter C.uintptr_t) {
	f := filterOf(filter)
	f.Destroy()
	f.stream.close()
	cgo.Handle(filter).Delete()
}
