# The default target has what a consumer needs and no more: Python, torch and `kernels`. The kernel comes from
# the hub at run time. The target `builder` has hubkernels, for authors on macOS and Windows.
ARG BASE=python:3.12-slim

FROM ${BASE} AS builder
ARG TORCH=torch
# A release records its commit through git, which must accept a folder that the host's user owns.
RUN apt-get update && apt-get install --yes --no-install-recommends git && rm -rf /var/lib/apt/lists/* \
    && git config --system safe.directory '*'
COPY pyproject.toml README.md LICENSE /opt/source/
COPY hubkernels /opt/source/hubkernels
RUN --mount=type=secret,id=pip,target=/etc/pip.conf --mount=type=secret,id=ca \
    python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --no-compile "${TORCH}" /opt/source \
    && mkdir --mode 1777 /cache
# A volume at /cache keeps the compilers, the objects and Python's bytecode between runs.
ENV PATH=/opt/venv/bin:${PATH} HUBKERNELS_CACHE=/cache/hubkernels PYTHONPYCACHEPREFIX=/cache/bytecode
WORKDIR /work
ENTRYPOINT ["hubkernels"]

FROM ${BASE} AS packages
ARG TORCH=torch
# Secrets reach no layer. `pip` is a pip.conf for another index, and `ca` a certificate file that it can name.
# Triton is left out because it is a compiler, and only torch.compile uses it.
RUN --mount=type=secret,id=pip,target=/etc/pip.conf --mount=type=secret,id=ca \
    python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --no-compile "${TORCH}" "kernels>=0.17" numpy \
    && /opt/venv/bin/pip uninstall --yes triton pip \
    && rm -rf /opt/venv/lib/*/site-packages/torch/include /opt/venv/lib/*/site-packages/torch/test

FROM ${BASE}
COPY --from=packages /opt/venv /opt/venv
COPY container/smoke.py /opt/smoke.py
RUN useradd --create-home --uid 1000 user
USER 1000
WORKDIR /home/user
ENV PATH=/opt/venv/bin:${PATH}
ENTRYPOINT ["python", "/opt/smoke.py"]
