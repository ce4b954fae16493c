FROM python:3.12-slim AS build
WORKDIR /source
RUN python -m venv /opt/armful
COPY requirements.txt ./
RUN /opt/armful/bin/pip install --no-cache-dir --requirement requirements.txt
COPY pyproject.toml README.md ./
COPY migrations migrations
COPY service service
RUN /opt/armful/bin/pip install --no-cache-dir --no-deps .

FROM python:3.12-slim
COPY --from=build /opt/armful /opt/armful
RUN useradd --uid 10001 --no-create-home armful && install --directory --owner armful /data
USER 10001
WORKDIR /data
VOLUME /data
ENV PATH=/opt/armful/bin:$PATH \
    ARMFUL_HOST=0.0.0.0 \
    ARMFUL_PORT=8000 \
    ARMFUL_DATABASE_URL=sqlite:////data/armful.db
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["python", "-c", "import http.client, armful.settings as s; c = http.client.HTTPConnection('127.0.0.1', s.Settings(host='127.0.0.1').port, timeout=4); c.request('GET', '/readyz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["armful"]
CMD ["serve"]
