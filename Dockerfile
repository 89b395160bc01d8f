FROM node:26-slim AS build
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY src src
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund && mkdir data

FROM node:26-slim
# An init process, which reaps what the commands among the upstreams leave behind.
RUN apt-get update && apt-get install -y --no-install-recommends tini && rm -rf /var/lib/apt/lists/*
ENV NODE_ENV=production
ENV HEALTH_URL=http://127.0.0.1:9464/healthz
COPY --from=build /build/node_modules /opt/gatehouse/node_modules
COPY --from=build /build/package.json /opt/gatehouse/package.json
COPY --from=build /build/dist /opt/gatehouse/dist
COPY LICENSE /opt/gatehouse/LICENSE
# The only folder that is written to, so the root can be read-only.
COPY --from=build --chown=1000:1000 /build/data /var/lib/gatehouse
VOLUME /var/lib/gatehouse
# Where to mount a volume for process.root.
COPY --from=build --chown=1000:1000 /build/data /var/lib/gatehouse-homes
# Every command looks for gatehouse.yaml here.
WORKDIR /etc/gatehouse
# The image's own user "node". Kubernetes can tell that it is not root only from a number.
USER 1000:1000
EXPOSE 8080 9464
HEALTHCHECK --interval=10s --timeout=5s --start-period=15s \
  CMD ["node", "-e", "fetch(process.env.HEALTH_URL).then(({ ok }) => process.exit(ok ? 0 : 1), () => process.exit(1))"]
ENTRYPOINT ["/usr/bin/tini", "--", "node", "/opt/gatehouse/dist/cli/main.js"]
CMD ["serve"]
