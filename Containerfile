# What a consumer needs and no more: Python, torch and `kernels`. The kernel comes from the hub at run time.
ARG BASE=python:3.12-slim

FROM ${BASE} AS packages
ARG TORCH=torch
# Secrets reach no layer. `pip` is a pip.conf for another index, and `ca` a certificate file that it can name.
# Triton is left out because it is a compiler, and only torch.compile uses it.
RUN --mount=type=secret,id=pip,target=/etc/pip.conf --mount=type=secret,id=ca \
    python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --no-compile "${TORCH}" "kernels>=0.19.1" numpy \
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
