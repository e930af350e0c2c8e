# Any image with Rust, a C compiler and glibc will do.
ARG BUILDER=rust:1.95-bookworm

FROM $BUILDER AS build
# A Cargo profile: release or dev.
ARG PROFILE=release
WORKDIR /src
COPY . .
# With --workspace, a target directory that `make` has filled can be reused as CARGO_TARGET_DIR.
RUN cargo build --locked --workspace --bin muster --profile "$PROFILE" \
 && if [ "$PROFILE" = dev ]; then output=debug; else output=$PROFILE; fi \
 && install -D --strip "${CARGO_TARGET_DIR:-target}/$output/muster" /image/muster \
 && ldd /image/muster | grep -o '/[^ ]*' | xargs -I LIBRARY install -D LIBRARY /image/LIBRARY

# Muster, the C libraries that it links to, and nothing else.
FROM scratch
COPY --from=build /image/ /
USER 65532:65532
ENTRYPOINT ["/muster"]
CMD ["--help"]
