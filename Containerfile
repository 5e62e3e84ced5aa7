# An image with memrecorder and its daemon: podman build --tag memrecorder .
# docs/containers.md says how to run it.

FROM debian:bookworm-slim AS build
COPY . /source
WORKDIR /source
RUN scripts/deps build && make -j"$(nproc)" install BUILD=/tmp/build PREFIX=/usr DESTDIR=/image

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        libcjson1 libdw1 libelf1 libmicrohttpd12 libproc2-0 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /image/usr /usr
COPY --from=build /image/etc /etc
EXPOSE 9747
CMD ["memrecorderd", "--config", "/etc/memrecorder/memrecorderd.conf"]
