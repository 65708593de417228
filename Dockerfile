# The same images as `cargo xtask image` writes. The default is one static binary, run as a numeric non-root user.
# `--target helm` adds Helm and root certificates, which spec.chart needs.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo rustc --locked --release --package csikeeper --bin csikeeper \
    -- -C target-feature=+crt-static -C link-arg=-Wl,-z,pack-relative-relocs \
    -C link-arg=-T/src/crates/cli/layout.ld

FROM rust:1.95-bookworm AS get-helm
ARG HELM_VERSION=v4.2.0
ARG TARGETARCH=amd64
WORKDIR /helm
RUN archive="helm-$HELM_VERSION-linux-$TARGETARCH.tar.gz" \
    && curl -fsSLO "https://get.helm.sh/$archive" \
    && curl -fsSL "https://get.helm.sh/$archive.sha256sum" | sha256sum --check \
    && tar -xzf "$archive" --strip-components=1

FROM scratch AS operator
COPY --from=build /src/target/release/csikeeper /csikeeper
USER 65532:65532
ENTRYPOINT ["/csikeeper"]

FROM operator AS helm
COPY --from=get-helm /helm/helm /helm
COPY --from=get-helm /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
ENV PATH=/

FROM operator
