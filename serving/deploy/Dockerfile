# From the repository's root: docker build -f serving/deploy/Dockerfile -t paddle-zoo-triton .
# Releases before 26.06 have published flaws.
ARG TRITON=26.06
FROM nvcr.io/nvidia/tritonserver:${TRITON}-py3

# For a GPU: PADDLE=paddlepaddle-gpu==VERSION, with Paddle's own index for the image's CUDA as PADDLE_INDEX.
ARG PADDLE=paddlepaddle==3.3.1
ARG PADDLE_INDEX=
ARG DALI=nvidia-dali-cuda130==2.4.0
# For the ort accelerator: EXTRAS=ensemble,ort
ARG EXTRAS=ensemble

# The image puts the DALI of Triton's own dali backend here, where it would hide the packages installed below.
ENV PYTHONPATH=""

COPY pyproject.toml README.md LICENSE NOTICE /src/
COPY benchmarks /src/benchmarks
COPY checkpoints /src/checkpoints
COPY serving /src/serving
COPY zoo /src/zoo
RUN PIP_EXTRA_INDEX_URL="${PADDLE_INDEX}" \
    /src/serving/deploy/install.sh /opt/tritonserver/backends "/src[${EXTRAS}]" "${PADDLE}" "${DALI}"

USER 1000
ENV HOME=/tmp
EXPOSE 8000 8001 8002
CMD ["/src/serving/deploy/start.sh", "--model-repository=/models"]
