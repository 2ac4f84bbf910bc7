FROM node:24-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
COPY vendor vendor
RUN npm ci
COPY tsconfig.json tsconfig.build.json ./
COPY src src
RUN npm run build && npm prune --omit=dev --omit=optional

FROM node:24-slim
WORKDIR /app
ENV NODE_ENV=production
# These two keep resident memory low: glibc gives large buffers back, and V8 keeps its young generation small.
ENV MALLOC_MMAP_THRESHOLD_=131072
ENV NODE_OPTIONS=--max-semi-space-size=8
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
# A number, so that Kubernetes can check runAsNonRoot.
USER 1000:1000
# The Deployment's args are added to this.
ENTRYPOINT ["node", "--enable-source-maps", "node_modules/.bin/keelson", "run", "dist/operator.js"]
