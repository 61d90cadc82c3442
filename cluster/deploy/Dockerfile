ARG BASE_IMAGE=python:3.14-slim
FROM ${BASE_IMAGE}

# Box2D is built from source, unless the base image has it.
RUN python -c 'import Box2D' 2>/dev/null \
    || { apt-get update && apt-get install -y --no-install-recommends swig g++ && rm -rf /var/lib/apt/lists/*; }
COPY . /opt/reverie
# Editable, and owned by the user, so that numba can keep its compiled code beside the source.
RUN pip install --no-cache-dir --constraint /opt/reverie/constraints.txt --editable /opt/reverie \
    && useradd --create-home --uid 1000 reverie \
    && mkdir /runs /secrets \
    && chown -R reverie /opt/reverie /runs /secrets
USER reverie
WORKDIR /runs
# Without this file Ray asks cloud metadata addresses where it is, even with usage statistics off.
RUN echo '{}' > ~/ray_bootstrap_config.yaml
# Ray reports even that its statistics are off, unless it has no address to report to.
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=nowhere
ENV RAY_AUTH_MODE=token RAY_AUTH_TOKEN_PATH=/secrets/ray_token
ENTRYPOINT ["sh", "/opt/reverie/cluster/deploy/container.sh"]
