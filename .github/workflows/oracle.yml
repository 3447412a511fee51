# The Oracle tests against Oracle Database Free. Those that need the stand-in's controls still use the stand-in.
name: Oracle

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 150
    services:
      oracle:
        image: gvenzl/oracle-free:23
        env:
          ORACLE_PASSWORD: Throwaway7pass
        ports:
          - 127.0.0.1:1521:1521
        options: --health-cmd healthcheck.sh --health-interval 10s --health-retries 60
    steps:
      - uses: actions/checkout@v4
      - name: Turn on ARCHIVELOG
        run: |
          docker exec -i ${{ job.services.oracle.id }} sqlplus -S / as sysdba <<'SQL'
          WHENEVER SQLERROR EXIT FAILURE
          SHUTDOWN IMMEDIATE
          STARTUP MOUNT
          ALTER DATABASE ARCHIVELOG;
          ALTER DATABASE OPEN;
          ALTER SYSTEM REGISTER;
          SQL
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - run: scripts/test --test end_to_end oracle
        env:
          WAKELINE_TEST_ALL: "1"
          WAKELINE_TEST_ORACLE_URL: oracle://system:Throwaway7pass@127.0.0.1:1521/FREEPDB1
