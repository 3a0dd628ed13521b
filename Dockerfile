FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
# The last stage has OpenSSL and the C library, but no zlib, which librdkafka needs.
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --locked --release --package gapless \
    && install -D --strip target/release/gapless /image/usr/bin/gapless \
    && install -D -m 644 /usr/lib/*-linux-gnu/libz.so.1 /image/usr/lib/libz.so.1 \
    && install -D -m 644 LICENSE /image/usr/share/doc/gapless/LICENSE

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /image /
# By number, or Kubernetes cannot tell that it is not root.
USER 65532:65532
ENTRYPOINT ["/usr/bin/gapless"]
