# The SQL Server tests against Microsoft's own server. Those that need the stand-in's controls still use the stand-in.
name: SQL Server

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        # The test data is made with GENERATE_SERIES, which came with 2022.
        version: ["2022", "2025"]
    services:
      sqlserver:
        image: mcr.microsoft.com/mssql/server:${{ matrix.version }}-latest
        env:
          ACCEPT_EULA: "Y"
          MSSQL_AGENT_ENABLED: "true"
          MSSQL_PID: Developer
          MSSQL_SA_PASSWORD: Throwaway-pass-7
        ports:
          - 127.0.0.1:1433:1433
        options: >-
          --health-cmd "/opt/mssql-tools18/bin/sqlcmd -C -U sa -P Throwaway-pass-7 -Q 'SELECT 1'"
          --health-interval 5s --health-retries 30
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - run: scripts/test --test end_to_end sqlserver
        env:
          WAKELINE_TEST_ALL: "1"
          WAKELINE_TEST_SQLSERVER_URL: sqlserver://sa:Throwaway-pass-7@127.0.0.1:1433?encrypt=false
