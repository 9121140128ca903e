#!/bin/sh
# Adds the Paddle backend to a Triton installation. Usage: install.sh BACKEND_FOLDER PIP_ARGUMENT...
set -eu
backends=$1
shift
python3 -m pip install --no-cache-dir "$@"
python3 -I -c 'import pathlib, sys, serving.installation as s; s.install_backend(pathlib.Path(sys.argv[1]))' "$backends"
