# As `make image`, it holds only the program, its libraries and the system's CA roots.
FROM docker.io/library/rust:1.100-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release
RUN mkdir -p /image/usr/local/bin \
 && strip -o /image/usr/local/bin/jobferry target/release/jobferry \
 && cp --dereference --parents $(ldd target/release/jobferry | grep -o '/[^ ]*') /etc/ssl/certs/ca-certificates.crt /image \
 && echo 'jobferry:x:65532:65532::/home/jobferry:/sbin/nologin' > /image/etc/passwd

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/local/bin:/usr/bin:/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/jobferry"]
