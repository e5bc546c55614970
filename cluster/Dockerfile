# From the repository's root:
#   docker build -f cluster/Dockerfile -t lengthwise:cpu .
#   docker build -f cluster/Dockerfile -t lengthwise:cuda --build-arg BASE=rayproject/ray:2.61.0-py311-gpu .
# On x86 Linux, torch's usual build brings its CUDA libraries and runs on CPUs too. For a smaller CPU image,
# pass the index of PyTorch's CPU builds as TORCH_INDEX.
ARG BASE=rayproject/ray:2.61.0-py311-cpu
FROM ${BASE}

ARG TORCH_INDEX=""
COPY constraints.txt /opt/lengthwise/
RUN pip install --no-cache-dir ${TORCH_INDEX:+--index-url $TORCH_INDEX} -c /opt/lengthwise/constraints.txt torch

COPY --chown=ray pyproject.toml README.md LICENSE /home/ray/source/
COPY --chown=ray lengthwise /home/ray/source/lengthwise
RUN pip install --no-cache-dir -c /opt/lengthwise/constraints.txt /home/ray/source && lengthwise --version
