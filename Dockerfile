FROM python:3.13-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /src
COPY pyproject.toml uv.lock README.md LICENSE ./
COPY plangate plangate
RUN UV_PROJECT_ENVIRONMENT=/opt/plangate uv sync --locked --no-dev --no-editable --compile-bytecode

FROM python:3.13-slim
# MCP servers are mostly started with `npx` or `uvx`, and the one for Git needs `git`.
RUN apt-get update && apt-get install --yes --no-install-recommends git nodejs npm && rm -rf /var/lib/apt/lists/*
COPY --from=build /usr/local/bin/uv /usr/local/bin/uvx /usr/local/bin/
RUN useradd --uid 1000 --create-home plangate && install -d -m 700 -o plangate /data
COPY --from=build /opt/plangate /opt/plangate
ENV PATH=/opt/plangate/bin:$PATH PLANGATE_HOME=/data
USER plangate
# Tools modules are imported from the working directory.
WORKDIR /tools
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["plangate"]
CMD ["web", "--host", "0.0.0.0"]
