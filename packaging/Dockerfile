# From the top of the repository: docker build -f packaging/Dockerfile -t gputap:0.1.0 .
ARG BASE=docker.io/library/debian:12-slim

FROM ${BASE} AS build
WORKDIR /source
COPY . .
RUN scripts/setup dist && make dist
RUN mkdir /opt/gputap && tar -C /opt/gputap --strip-components=1 -xf build/dist/*.tar.gz

FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends libcurl4 ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/gputap /opt/gputap
ENV PATH=/opt/gputap/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
EXPOSE 9464
ENTRYPOINT ["gputap"]
CMD ["serve"]
