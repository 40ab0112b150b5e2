package processor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// newTracing returns nil unless OpenTelemetry's variables say where traces go.
// Left to itself, the exporter would try localhost for ever.
func newTracing(ctx context.Context, version string, log *slog.Logger) (*sdktrace.TracerProvider, error) {
	destination := cmp.Or(os.Getenv("OTEL_TRACES_EXPORTER"), os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"), "none")
	if destination == "none" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil, nil
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("tracing failed; check the collector and the OTEL_ variables", "error", err) }))
	exporter, exporterErr := autoexport.NewSpanExporter(ctx)
	service, err := resource.New(ctx, resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "mcpgate"), attribute.String("service.version", version)), resource.WithFromEnv())
	if err := errors.Join(exporterErr, err); err != nil {
		return nil, fmt.Errorf("%w; correct the OTEL_ variables", err)
	}
	return sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service)), nil
}
