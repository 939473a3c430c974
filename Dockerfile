# Both must be the same Debian release, since the binary links to its C library.
ARG BUILD_IMAGE=rust:1-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /out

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
