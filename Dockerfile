# docker build -t REGISTRY/plimsoll:0.2.0 .                        the services
# docker build -t REGISTRY/plimsoll:0.2.0-train --target train .   every command, with torch

# Any image with Python 3.11 or later, its venv module, glibc and libstdc++.
ARG BASE_IMAGE=docker.io/library/python:3.12-slim

FROM ${BASE_IMAGE} AS libraries
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
# pip stays in an environment of its own, which is not shipped.
RUN python3 -m venv /opt/pip && python3 -m venv --without-pip /opt/plimsoll
WORKDIR /source
COPY pyproject.toml constraints.txt ./
# The services need none of the libraries for traces, reports, the web page and the sandbox.
RUN python3 -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
      | grep -Ev '^(jinja2|markupsafe|matplotlib|plotly|py-rattler|pyarrow)\b' > serving.txt \
    && /opt/pip/bin/pip --python /opt/plimsoll install --no-compile -c constraints.txt -r serving.txt

FROM libraries AS serving-build
COPY . .
# The imports compile only the modules in use, and fail the build, not the pods, if a library is missing.
RUN /opt/pip/bin/pip --python /opt/plimsoll install --no-deps . \
    && /opt/plimsoll/bin/python -c "import kubernetes.config, plimsoll_cli.main, plimsoll_extender.service, plimsoll_operator.service"

FROM libraries AS train-build
# PyPI's torch brings several gigabytes of CUDA, which training does not use.
ARG TORCH_INDEX_URL=https://download.pytorch.org/whl/cpu
RUN /opt/pip/bin/pip --python /opt/plimsoll install -c constraints.txt --no-deps --index-url "${TORCH_INDEX_URL}" torch
COPY . .
RUN /opt/pip/bin/pip --python /opt/plimsoll install -c constraints.txt '.[train]'

FROM ${BASE_IMAGE} AS runtime
ENV HOME=/tmp USER=plimsoll PYTHONUNBUFFERED=1 PATH=/opt/plimsoll/bin:/usr/local/bin:/usr/bin:/bin
USER 65532:65532
ENTRYPOINT ["plimsoll"]

FROM runtime AS train
COPY --from=train-build /opt/plimsoll /opt/plimsoll

FROM runtime AS serving
# The services multiply only small matrices, for which a thread on each of a node's cores is a cost.
ENV OPENBLAS_NUM_THREADS=1
COPY --from=serving-build /opt/plimsoll /opt/plimsoll
