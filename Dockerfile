# A static program on an empty base, run as a non-root user. See docs/install.md.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION=dev
ARG COMMIT=unknown
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o bin/kubewake \
    -ldflags "-s -w -X github.com/kubewake/kubewake/internal/daemon/version.version=$VERSION -X github.com/kubewake/kubewake/internal/daemon/version.commit=$COMMIT" \
    ./cmd/bridge

FROM scratch
# For a NATS server whose certificate comes from a public authority.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/kubewake /usr/local/bin/kubewake
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/kubewake"]
CMD ["run", "--config", "/etc/kubewake/config.yaml"]
