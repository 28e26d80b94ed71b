FROM python:3.11-slim

COPY pyproject.toml constraints.txt README.md LICENSE /build/
COPY src /build/src
RUN pip install --no-cache-dir -c /build/constraints.txt "/build[postgres,mysql]" \
    && rm -r /build \
    && useradd --system --uid 10001 headway \
    && install -d -o headway /var/lib/headway

USER 10001
# The default store is a file in the working directory.
WORKDIR /var/lib/headway
VOLUME /var/lib/headway
EXPOSE 8460
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8460/healthz', timeout=5)"]
ENTRYPOINT ["headway"]
# This address needs HEADWAY_TOKEN.
CMD ["serve", "-c", "/etc/headway/headway.toml", "--listen", "0.0.0.0:8460"]
