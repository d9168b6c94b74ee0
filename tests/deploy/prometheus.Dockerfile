# Debian's Prometheus and etcd, so that `make test-containers` needs no image but the base.
ARG BASE=docker.io/library/python:3.11-slim-bookworm
FROM ${BASE}
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends prometheus etcd-server \
    && install --directory --owner nobody /prometheus /etcd
USER nobody
ENTRYPOINT ["prometheus"]
