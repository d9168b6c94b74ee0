# Debian's Prometheus, so that `make test-containers` needs no image but the base.
ARG BASE=docker.io/library/python:3.11-slim-bookworm
FROM ${BASE}
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends prometheus \
    && install --directory --owner nobody /prometheus
USER nobody
ENTRYPOINT ["prometheus"]
