# Any Debian image with Python 3.11 or later, its headers and venv.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS libraries
WORKDIR /src
COPY pyproject.toml ./
COPY tools/requirements.py tools/
RUN python3 -m venv /opt/gapless \
    && python3 tools/requirements.py > requirements.txt \
    && /opt/gapless/bin/pip install --no-cache-dir --quiet --requirement requirements.txt

FROM ${BASE} AS compiler
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends gcc libc6-dev

FROM compiler AS build
COPY --from=libraries /opt/gapless /opt/gapless
WORKDIR /src
COPY pyproject.toml setup.py README.md ./
COPY protocol protocol
COPY service service
COPY tools/install_trained.sh tools/train.py tools/
# 0 compiles once, with no training, and runs slower.
ARG MYPYC_OPT_LEVEL=2
RUN sh tools/install_trained.sh /opt/gapless/bin --no-cache-dir

FROM ${BASE}
RUN groupadd --gid 17000 gapless \
    && useradd --uid 17000 --gid 17000 --home-dir /data --no-create-home gapless \
    && install --directory --owner 17000 --group 17000 --mode 700 /data
COPY --from=build /opt/gapless /opt/gapless
COPY deploy/entrypoint.sh /opt/gapless/bin/entrypoint
# Which ports are reachable is decided by what you publish.
ENV PATH=/opt/gapless/bin:$PATH GAPLESS_BIND=0.0.0.0
USER 17000:17000
VOLUME /data
EXPOSE 17000 17020 17090
HEALTHCHECK --interval=10s --timeout=10s --start-period=120s CMD ["gapless", "health", "/data"]
ENTRYPOINT ["/bin/sh", "/opt/gapless/bin/entrypoint"]
CMD ["up", "/data"]
