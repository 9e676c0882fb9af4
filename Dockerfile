FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY app app
COPY migrations migrations
RUN python -m venv /opt/guardcal \
    && /opt/guardcal/bin/pip install --no-cache-dir -c requirements.lock .

FROM python:3.11-slim
RUN useradd --uid 10001 --home-dir /data --create-home guardcal
COPY --from=build /opt/guardcal /opt/guardcal
ENV PATH=/opt/guardcal/bin:$PATH
USER 10001
# Without GUARDCAL_DATABASE_URL, the SQLite file is kept here.
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["guardcal"]
CMD ["serve", "--host", "0.0.0.0"]
