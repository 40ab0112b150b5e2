# One image serves every command. It includes Envoy and the module for `mcpgate run`, Node and Python
# for the runners, pip for the host's, and tini for a container that has no other init.

FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -X main.version=$VERSION" -o /mcpgate ./cmd/mcpgate

# The module needs a C compiler for the target, so this stage does not cross-compile.
FROM docker.io/library/golang:1.26-bookworm AS module
WORKDIR /src
COPY --from=build /go/pkg/mod /go/pkg/mod
COPY . .
ARG VERSION=dev
RUN go build -tags module -buildmode=c-shared -trimpath -ldflags "-s -X main.version=$VERSION" -o /libmcpgate.so ./cmd/mcpgate

FROM docker.io/envoyproxy/envoy:distroless-v1.40.2 AS envoy

FROM docker.io/library/node:24-bookworm-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates python3 python3-pip-whl tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 65532 --create-home --home-dir /var/lib/mcpgate mcpgate \
 && chmod 755 /var/lib/mcpgate \
 && install -d -o 60900 -g mcpgate -m 750 /run/mcpgate/runner /var/cache/mcpgate
COPY --from=envoy /usr/local/bin/envoy /usr/local/bin/
COPY --from=build /mcpgate /usr/local/bin/
COPY --from=module /libmcpgate.so /usr/local/lib/
COPY LICENSE /usr/share/doc/mcpgate/
COPY envoy/NOTICE /usr/share/doc/envoy/

USER 65532
# This is MCPGATE_LISTEN under the name that gives way, so that a container can set either.
ENV KENWEA_MCP_ADDR=:8083 MCPGATE_STATE_DIR=/var/lib/mcpgate
EXPOSE 8083
ENTRYPOINT ["mcpgate"]
CMD ["run"]
