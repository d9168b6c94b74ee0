#!/bin/sh
# Writes etcd.pem into a directory, unless it is there: a key, and a certificate for the host names that follow.
# etcd's members and its clients all present it. etcd.crt is the certificate alone, for etcd to trust.
set -eu
cd "$1"
shift
[ ! -e etcd.pem ] || exit 0
names=$(printf 'DNS:%s,' "$@")
umask 077
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 -subj /CN=gapless-etcd \
    -addext "subjectAltName=${names%,}" -keyout - -out - >etcd.draft
openssl x509 -in etcd.draft -out etcd.crt
mv etcd.draft etcd.pem
