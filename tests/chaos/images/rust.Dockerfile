# Stands in for the Rust image. Its `cargo` installs a binary that was built on the host.
FROM creditfleet-stand-in-base
RUN printf '#!/bin/sh\ninstall -D creditfleet /out/bin/creditfleet\n' >/usr/local/bin/cargo \
    && chmod +x /usr/local/bin/cargo
