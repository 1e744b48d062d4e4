# Targets: worker (the default), triton (GPU) and triton-cpu. None needs the internet at run time.
FROM python:3.14-slim AS base
RUN useradd --uid 10001 --no-create-home rdvi
ENV PATH=/opt/rdvi/bin:$PATH \
    HOME=/tmp \
    PYTHONDONTWRITEBYTECODE=1 \
    RDVI_CACHE=/opt/models/cache \
    HF_HOME=/opt/huggingface

# Triton's Python backend needs numpy 1, and so an older Python.
FROM python:3.12-slim AS backend
RUN useradd --uid 10001 --no-create-home rdvi
ENV PATH=/opt/rdvi/bin:$PATH \
    HOME=/tmp \
    PYTHONDONTWRITEBYTECODE=1 \
    RDVI_CACHE=/opt/models/cache \
    HF_HOME=/opt/huggingface

FROM base AS worker-build
COPY . /src
RUN /src/deploy/image/install-worker.sh /src /opt/rdvi \
 && /src/deploy/image/prepare-models.sh /src/deploy/image/bundles /opt/models \
 && chmod -R a+rX /opt/huggingface \
 && install -d -o rdvi /opt/models/cache/live-wiki

FROM backend AS triton-cpu-build
COPY . /src
RUN /src/deploy/image/install-triton.sh /src /opt/rdvi \
 && pip install --no-cache-dir --no-deps --ignore-requires-python /src

FROM backend AS triton-build
COPY . /src
RUN /src/deploy/image/install-triton.sh /src /opt/rdvi torch transformers \
 && pip install --no-cache-dir --no-deps --ignore-requires-python /src

FROM backend AS triton-base
COPY --from=worker-build /opt/models /opt/models
ENV HF_HUB_OFFLINE=1 LD_LIBRARY_PATH=/usr/local/lib
USER 10001
EXPOSE 8000 8001 8002
# Clients connect again each minute, and so find new replicas.
ENTRYPOINT ["/opt/rdvi/triton/bin/tritonserver", \
  "--model-repository=/opt/models/repository", "--backend-directory=/opt/rdvi/triton/backends", \
  "--disable-auto-complete-config", "--allow-gpu-metrics=false", \
  "--grpc-max-connection-age=60000", "--grpc-max-connection-age-grace=30000"]

FROM triton-base AS triton-cpu
COPY --from=triton-cpu-build /opt/rdvi /opt/rdvi

FROM triton-base AS triton
COPY --from=triton-build /opt/rdvi /opt/rdvi
# On a GPU the adapters are merged into their base models at the start.
COPY --from=worker-build /opt/huggingface /opt/huggingface
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM base AS worker
COPY --from=worker-build /opt/rdvi /opt/rdvi
COPY --from=worker-build /opt/models /opt/models
COPY examples /opt/examples
RUN install -d -o rdvi /wiki
ENV HF_HUB_OFFLINE=1 RDVI_MODEL=/opt/models/bundles
USER 10001
ENTRYPOINT ["rdvi"]
CMD ["worker"]
