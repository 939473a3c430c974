# Stands in for the Rust image. Its `cargo` builds nothing, and installs a binary that was built on the host.
FROM creditfleet-stand-in-base
RUN printf '#!/bin/sh\n[ "$1" != install ] || install -D creditfleet /out/bin/creditfleet\n' \
    >/usr/local/bin/cargo \
    && chmod +x /usr/local/bin/cargo
