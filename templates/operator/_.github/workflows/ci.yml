name: CI

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          cache: npm
      - uses: azure/setup-helm@v4
      - name: Keep the control plane that the tests download
        uses: actions/cache@v4
        with:
          path: ~/.cache/keelson
          key: keelson-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('vendor/*.tgz') }}
      - run: npm ci
      - run: npm run typecheck
      - run: npm test
      - name: Check the chart
        run: |
          npm run chart
          helm lint --strict chart
          helm template my-operator chart > /dev/null
      - name: Check that a committed chart is up to date
        run: |
          if [ -n "$(git ls-files chart)" ] && [ -n "$(git status --porcelain chart)" ]; then
            git status --short chart
            echo 'The chart is out of date. Run "npm run chart", and commit the result.'
            exit 1
          fi
