package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// newTracing returns nil unless the OTEL_ variables name a destination. By
// default the exporter would keep trying to reach localhost.
func newTracing(ctx context.Context, version string, log *slog.Logger) (*sdktrace.TracerProvider, error) {
	destination := cmp.Or(os.Getenv("OTEL_TRACES_EXPORTER"), os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"), "none")
	if destination == "none" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil, nil
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("tracing failed; check the collector and the OTEL_ variables", "error", err) }))
	exporter, exporterErr := newExporter(ctx)
	service, err := resource.New(ctx, resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "mcpgate"), attribute.String("service.version", version)), resource.WithFromEnv())
	if err := errors.Join(exporterErr, err); err != nil {
		return nil, fmt.Errorf("%w; correct the OTEL_ variables", err)
	}
	return sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service)), nil
}

// newExporter chooses the exporter from the OTEL_ variables. OpenTelemetry's
// autoexport does the same, but would link in every log and metric exporter too.
func newExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	protocol := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL"), "http/protobuf")
	switch kind := cmp.Or(os.Getenv("OTEL_TRACES_EXPORTER"), "otlp") + " over " + protocol; kind {
	case "otlp over http/protobuf":
		return otlptracehttp.New(ctx)
	case "otlp over grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("traces go out as otlp over http/protobuf or grpc, not as %s", kind)
	}
}
