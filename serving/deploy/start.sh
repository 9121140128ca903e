#!/bin/sh
# Starts Triton with its dangerous APIs locked behind a key that nobody holds. Arguments go to tritonserver.
set -eu
locked="shared-memory,model-repository,trace,logging:zoo-key=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')"
exec tritonserver --http-restricted-api="$locked" --grpc-restricted-protocol="$locked" "$@"
