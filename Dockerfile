# Both must be the same Debian release, since the binary links to its C library.
ARG BUILD_IMAGE=rust:1-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

# The workspace with its crates emptied. It changes only with the manifests, so the dependencies' layer is kept.
FROM ${BUILD_IMAGE} AS outline
WORKDIR /src
COPY . .
RUN find . ! -type d ! -name Cargo.toml ! -name Cargo.lock ! -path '*/src/lib.rs' ! -path '*/src/main.rs' -delete \
    && find . -mindepth 1 -type d -empty -delete \
    && find . -name lib.rs -exec truncate --size 0 {} + \
    && find . -name main.rs -exec sh -c 'echo "fn main() {}" >"$1"' sh {} \;

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY --from=outline /src .
RUN cargo build --locked --profile dist
COPY . .
# Cargo goes by the files' times, and the real sources may be older than the empty ones.
RUN find . -path ./target -prune -o -name '*.rs' -exec touch {} + \
    && cargo install --locked --profile dist --path . --root /out

FROM ${BASE_IMAGE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --shell /usr/sbin/nologin creditfleet
COPY --from=build /out/bin/creditfleet /usr/local/bin/creditfleet
USER 10001
WORKDIR /home/creditfleet
ENTRYPOINT ["creditfleet"]
CMD ["--help"]
