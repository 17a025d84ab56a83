# Any image with Python 3.11 or later, and pip.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /src
RUN python -m venv --without-pip /opt/jobpack
ENV PIP_PYTHON=/opt/jobpack/bin/python
COPY config/requirements.txt ./
RUN python -m pip install --no-deps --no-compile --requirement requirements.txt
COPY setup.cfg pyproject.toml README.md LICENSE ./
COPY webhook webhook
RUN python -m pip install --no-deps . && python -m pip check
# Bytecode for a quick start on a read-only root, but not for the typed clients that we never import.
RUN python -m compileall -q -x 'kubernetes/(aio|client/(api|models))/' /opt/jobpack

FROM ${BASE_IMAGE}
COPY --from=build /opt/jobpack /opt/jobpack
ENV PATH=/opt/jobpack/bin:$PATH
USER 65532:65532
ENTRYPOINT ["jobpack"]
CMD ["--help"]
