use serde_json::{Value, json};

use super::*;

fn postgres() -> Value {
    json!({
        "host": "db", "port": 5432, "database": "shop", "username": "olake", "password": "hunter2",
        "update_method": {"type": "CDC", "replication_slot": "olake_slot", "publication": "olake_pub"},
    })
}

fn iceberg(writer: Value) -> Value {
    json!({"type": "ICEBERG", "writer": with(json!({"iceberg_s3_path": "s3://lake/raw"}), writer)})
}

/// Each is `schema.table`, with more of its choices and of its description. All have the same columns.
fn streams(tables: &[(&str, Value, Value)]) -> Value {
    let mut catalog = json!({"selected_streams": {}, "streams": []});
    for (table, choices, description) in tables {
        let (schema, name) = table.split_once('.').unwrap();
        let (text, time) = (json!({"type": ["string"]}), json!({"type": ["timestamp", "null"]}));
        let usual = json!({
            "name": name, "namespace": schema, "sync_mode": "cdc", "source_defined_primary_key": ["id"],
            "destination_database": format!("postgres_shop:{schema}"), "destination_table": name.to_lowercase(),
            "type_schema": {"properties": {"id": text, "note": text, "At": time, "_op_type": {"olake_column": true}}},
        });
        let choices = with(json!({"stream_name": name, "normalization": true, "partition_regex": ""}), choices.clone());
        let selected = catalog["selected_streams"].as_object_mut().unwrap().entry(schema).or_insert(json!([]));
        selected.as_array_mut().unwrap().push(choices);
        catalog["streams"].as_array_mut().unwrap().push(json!({"stream": with(usual, description.clone())}));
    }
    catalog
}

fn job(source: Value, destination: Value, streams: Value) -> [(&'static str, Value); 3] {
    [("source.json", source), ("destination.json", destination), ("streams.json", streams)]
}

fn orders(choices: Value) -> Value {
    streams(&[("public.orders", choices, json!({}))])
}

fn import_streams(streams: Value) -> Outcome {
    import(Tool::Olake, &job(postgres(), iceberg(json!({})), streams))
}

fn job_with_many_keys() -> [(&'static str, Value); 3] {
    let source = json!({
        "max_threads": 6, "retry_count": 3, "ssl": {"mode": "verify-ca", "client_key": "hunter2"},
        "jdbc_url_params": {"connect_timeout": "20", "statement_cache": "1", "sslpassword": "hunter2"},
        "ssh_config": {"host": "jump", "private_key": "hunter2"},
    });
    let writer = json!({
        "catalog_type": "glue", "aws_region": "eu-west-1", "aws_access_key": "hunter2", "aws_secret_key": "hunter2",
        "aws_session_token": "", "arrow_writes": true,
    });
    let columns = json!({"columns": ["id", "At", "_op_type"], "sync_new_columns": true});
    let choices = json!({"partition_regex": "/{at, month}/{id, bucket[16]}/{now(), day}", "selected_columns": columns});
    let mut streams = streams(&[("public.orders", choices, json!({})), ("sales.Leads", json!({}), json!({}))]);
    streams["streams"][0]["stream"]["type_schema"]["properties"]["_cdc_lsn"] = json!({"olake_column": true});
    streams["streams"].as_array_mut().unwrap().push(json!({"stream": {"name": "unselected", "namespace": "public"}}));
    job(with(postgres(), source), iceberg(writer), streams)
}

#[test]
fn a_job_is_carried_over_key_by_key() {
    let state = ("state.json", json!({"type": "GLOBAL", "streams": [{"stream": "orders"}]}));
    let files = [&job_with_many_keys()[..], &[state]].concat();

    let outcome = import(Tool::Olake, &files);
    outcome.assert_section(
        "sources.shop",
        "url = 'postgres://olake@db:5432/shop?sslmode=verify-ca&connect_timeout=20'
         password = '${SHOP_PASSWORD}'\npublication = 'olake_pub'",
    );
    outcome.assert_section(
        "destinations.shop",
        "type = 'iceberg'\ncatalog = 'glue'\nwarehouse = 's3://lake/raw'\ncase = 'lower'\n[storage]
         region = 'eu-west-1'\naccess_key_id = '${SHOP_AWS_ACCESS_KEY}'\nsecret_access_key = '${SHOP_AWS_SECRET_KEY}'",
    );
    outcome.assert_section(
        "pipelines.shop",
        "source = 'shop'\ndestination = 'shop'\nconventions = 'olake'\ncopy_workers = 6
         namespace = 'postgres_shop_{schema}'\ntables = ['public.orders', 'sales.Leads']
         column_filter = 'w.shop.columns.json'\ntable.'public.orders'.partition_by = ['month(At)', 'bucket(16, id)']",
    );
    let left = "_cdc_lsn arrow_writes client_key partition_regex replication_slot retry_count ssh_config sslpassword \
                state.json statement_cache";
    assert_eq!(outcome.left().join(" "), left);
    for named in [&["streams.json"][..], &["source.json", "destination.json", "streams.json"]] {
        assert_eq!(try_import(Tool::Olake, &files, named).unwrap().settings, outcome.settings);
    }
}

#[test]
fn new_columns_land_only_where_they_did() {
    for (takes_new, wanted) in [(true, &["id", "new"][..]), (false, &["id"])] {
        let choices = json!({"selected_columns": {"columns": ["id", "_olake_id"], "sync_new_columns": takes_new}});
        assert_eq!(import_streams(orders(choices)).landing("public", "orders", &["id", "note", "new"]), wanted);
    }
}

#[test]
fn filters_keep_their_meaning() {
    let config = |joint: &str, conditions: &[(&str, &str, Value)]| {
        let condition =
            |(column, operator, value): &(_, _, _)| json!({"column": column, "operator": operator, "value": value});
        json!({"filter_config": {"logical_operator": joint, "conditions": Vec::from_iter(conditions.iter().map(condition))}})
    };
    for (choices, wanted) in [
        (
            json!({"filter": r#"id>=-1.50 and "my note" = "it's ${X} or y""#}),
            r#""id" >= -1.50 AND "my note" = 'it''s $${X} or y'"#,
        ),
        (json!({"filter": "note != NULL OR note = open"}), r#""note" IS NOT NULL OR "note" = 'open'"#),
        (json!({"filter": "is_on = TRUE"}), r#""is_on" = true"#),
        (config("", &[("a\"b", "=", Value::Null)]), r#""a""b" IS NULL"#),
        (
            config("Or", &[("At", ">", "2024-01-02T03:04:05Z".into()), ("note", "<", "Z".into())]),
            r#""At" > '2024-01-02T03:04:05' OR "note" < 'Z'"#,
        ),
    ] {
        let outcome = import_streams(orders(choices));
        assert_eq!(outcome.settings["pipelines"]["shop"]["table"]["public.orders"]["where"].as_str(), Some(wanted));
    }

    let unreadable = [json!({"filter": "id IN (1, 2)"}), config("and", &[("id", "= 1 OR 1 =", 1.into())])];
    for choices in unreadable {
        let outcome = import_streams(streams(&[("public.a", json!({}), json!({})), ("public.b", choices, json!({}))]));
        assert_eq!(outcome.selects(&["shop.public.a", "shop.public.b"]), ["shop.public.a"]);
        outcome.assert_says("> b: left out, so that no filtered row lands");
    }
}

#[test]
fn tables_that_need_other_keys_get_pipelines_of_their_own() {
    let outcome = import_streams(streams(&[
        ("public.a", json!({}), json!({"sync_mode": "incremental", "cursor_field": "At"})),
        ("public.b", json!({}), json!({"destination_database": "Marts"})),
        ("public.c", json!({"append_mode": true}), json!({})),
        ("public.d", json!({"normalization": false}), json!({"sync_mode": "strict_cdc"})),
    ]));
    let keys = |rest: &str| format!("source = 'shop'\ndestination = 'shop'\nconventions = 'olake'\n{rest}");
    let usual = |rest: &str| keys(&format!("namespace = 'postgres_shop_{{schema}}'\n{rest}"));
    outcome.assert_section("pipelines.shop", &keys("namespace = 'marts'\ntables = ['public.b']"));
    outcome.assert_section("pipelines.shop_2", &usual("tables = ['public.a']"));
    outcome.assert_section("pipelines.shop_3", &usual("tables = ['public.c']\noutputs = ['current', 'journal']"));
    outcome
        .assert_section("pipelines.shop_4", &usual("tables = ['public.d']\nsnapshot = 'never'\nslot = 'olake_slot'"));
    assert_eq!(outcome.left(), ["cursor_field", "normalization", "sync_mode"]);
}

#[test]
fn each_name_that_changes_is_listed() {
    let description =
        json!({"destination_table": "order_lines", "type_schema": {"properties": {"Unit Price": {}, "Id": {}}}});
    let outcome = import_streams(streams(&[("public.Order Lines", json!({}), description)]));
    assert_eq!(outcome.left(), ["column Unit Price", "destination_table", "replication_slot"]);
    outcome.assert_says(r#"it lands as "unit price", not "unit_price""#);

    let outcome = import_streams(orders(json!({"use_source_column_names": true})));
    assert_eq!((outcome.text("destinations.shop.case"), outcome.left()), ("preserve", vec!["replication_slot"]));

    // Early releases had one namespace, in the destination's file.
    let old =
        streams(&[("public.orders", json!({}), json!({"destination_database": null, "destination_table": null}))]);
    let outcome = import(Tool::Olake, &job(postgres(), iceberg(json!({"iceberg_db": "olake_iceberg"})), old));
    assert_eq!(outcome.text("pipelines.shop.namespace"), "olake_iceberg");
}

#[test]
fn a_name_with_wildcards_selects_and_filters_only_itself() {
    let filtered = ("public.a*", json!({"filter": "note = x"}), json!({}));
    let outcome = import_streams(streams(&[filtered.clone(), ("public.abc", json!({}), json!({}))]));
    assert_eq!(outcome.selects(&["shop.public.a*", "shop.public.ab"]), ["shop.public.a*"]);
    assert_eq!(["a*", "abc"].map(|table| outcome.choose("public", table, &["note"]).filter.is_some()), [true, false]);
    let files = job(postgres(), iceberg(json!({})), streams(&[filtered, ("public.ab", json!({}), json!({}))]));
    assert!(refusal_of(Tool::Olake, &files).contains("no pattern can tell table public.a* from public.ab"));
}

#[test]
fn each_catalog_gets_its_login() {
    let rest = |more: Value| with(json!({"catalog_type": "rest", "rest_catalog_url": "https://c.example"}), more);
    let warehouse = "warehouse = 's3://lake/raw'";
    for (writer, keys) in [
        (rest(json!({"token": "hunter2"})), format!("{warehouse}\ncatalog = 'https://c.example'\ntoken = '${{SHOP_TOKEN}}'")),
        (
            rest(json!({"catalog_type": "polaris", "credential": "me:hunter2:x", "scope": "S", "oauth2_uri": "https://o.example"})),
            format!(
                "{warehouse}\ncatalog = 'https://c.example'\noauth_client_id = 'me'\noauth_scope = 'S'
                 oauth_client_secret = '${{SHOP_CREDENTIAL}}'\noauth_token_url = 'https://o.example'"
            ),
        ),
        (
            rest(json!({"catalog_type": "s3tables", "rest_signing_region": "us-east-2"})),
            format!("{warehouse}\ncatalog = 'https://c.example'\nsigv4 = 's3tables'\nstorage.region = 'us-east-2'"),
        ),
        (
            rest(json!({
                "rest_catalog_url": "https://acme-prod.snowflakecomputing.com/polaris/api/catalog",
                "iceberg_s3_path": "LAKE", "credential": "hunter2", "scope": "session:role:LOADER",
            })),
            "catalog = 'horizon'\naccount = 'acme-prod'\ndatabase = '\"LAKE\"'\nrole = 'LOADER'\ntoken = '${SHOP_CREDENTIAL}'".into(),
        ),
        (
            json!({
                "catalog_type": "jdbc", "jdbc_url": "jdbc:postgresql://c:5432/iceberg", "jdbc_username": "ice",
                "jdbc_password": "hunter2", "s3_endpoint": "minio:9000", "s3_use_ssl": false,
            }),
            format!(
                "{warehouse}\ncatalog = 'postgres://ice:${{SHOP_JDBC_PASSWORD}}@c:5432/iceberg'
                 storage.endpoint = 'http://minio:9000'"
            ),
        ),
        (json!({"catalog_type": "hive", "hive_uri": "thrift://h"}), format!("{warehouse}\ncatalog = '${{SHOP_CATALOG}}'")),
    ] {
        let outcome = import(Tool::Olake, &job(postgres(), iceberg(writer), orders(json!({}))));
        outcome.assert_section("destinations.shop", &format!("type = 'iceberg'\ncase = 'lower'\n{keys}"));
    }
    let in_address = iceberg(rest(json!({"rest_catalog_url": "https://me:hunter2@c.example"})));
    assert!(
        refusal_of(Tool::Olake, &job(postgres(), in_address, orders(json!({}))))
            .contains("`catalog` is not an address")
    );
}

#[test]
fn parquet_becomes_files() {
    let writer = json!({"s3_bucket": "drop", "s3_path": "/raw/", "s3_region": "us-east-1", "max_file_size_mb": 0.5});
    let streams = orders(json!({"partition_regex": "/{now(), 2025, YYYY}", "use_source_column_names": true}));
    let outcome = import(Tool::Olake, &job(postgres(), json!({"type": "PARQUET", "writer": writer}), streams));
    let keys = "type = 'files'\npath = 's3://drop/raw'\nformat = 'parquet'\nroll_size = '0.5MiB'\nstorage.region = 'us-east-1'";
    outcome.assert_section("destinations.shop", keys);
    assert_eq!(outcome.left(), ["partition_regex", "replication_slot"]);
}

#[test]
fn the_kind_of_source_is_told_or_asked_for() {
    let files = |source: Value| {
        let streams = streams(&[("app.orders", json!({}), json!({"destination_database": "raw"}))]);
        job(with(json!({"host": "db", "username": "u@x", "database": "shop"}), source), iceberg(json!({})), streams)
    };
    for (source, url) in [
        (json!({"port": 1433}), "sqlserver://u%40x@db:1433/shop?encrypt=false"),
        (
            json!({"port": 1, "driver": "mssql", "ssl": {"mode": "require"}}),
            "sqlserver://u%40x@db:1/shop?trustServerCertificate=true",
        ),
        (json!({"port": 5432, "host": "::1"}), "postgres://u%40x@[::1]:5432/shop?sslmode=disable"),
        (json!({"port": 1522, "service_name": "ORCL", "username": "APP"}), "oracle://APP@db:1522/ORCL"),
        (json!({"port": 1522, "sid": "XE", "username": "app"}), "oracle://%22app%22@db:1522:XE"),
    ] {
        assert_eq!(import(Tool::Olake, &files(source)).text("sources.shop.url"), url);
    }
    assert!(refusal_of(Tool::Olake, &files(json!({"port": 50000}))).contains("add \"driver\""));
    assert!(refusal_of(Tool::Olake, &files(json!({"host": null, "hosts": "m"}))).contains("is not PostgreSQL"));
    let two = [&files(json!({"port": 5432}))[..], &[("other.json", postgres())]].concat();
    assert!(refusal_of(Tool::Olake, &two).contains("Name the three files"));
}

#[test]
fn fuzz() {
    let config = json!({"logical_operator": "or", "conditions": [
        {"column": "At", "operator": ">", "value": "2024-01-02T03:04:05Z"}, {"column": "id", "operator": "=", "value": 1},
    ]});
    let tables = streams(&[
        ("app.a", json!({"filter": r#"id >= 1.5 and note = "x""#, "append_mode": true}), json!({})),
        ("app.b*", json!({"filter_config": config}), json!({"sync_mode": "strict_cdc"})),
    ]);
    let source = |more: Value| with(json!({"host": "db", "username": "app", "password": "p"}), more);
    let oracle = source(json!({"port": 1521, "service_name": "ORCL", "ssl": {"mode": "require"}}));
    let sql_server = source(json!({"port": 1433, "database": "shop", "jdbc_url_params": {"app name": "a"}}));
    let rest = json!({
        "catalog_type": "rest", "rest_catalog_url": "https://c.example/api", "credential": "me:s", "token": "t",
        "oauth2_uri": "https://o.example/token", "scope": "S",
    });
    let jdbc = json!({
        "catalog_type": "jdbc", "jdbc_url": "jdbc:postgresql://c:5432/ice?user=u&password=p&sslmode=require",
        "s3_endpoint": "minio:9000", "s3_use_ssl": false,
    });
    let parquet = json!({"s3_bucket": "drop", "s3_path": "/raw/", "s3_secret_key": "k", "max_file_size_mb": 0.5});
    let parquet = json!({"type": "PARQUET", "writer": parquet});
    let by_sid = source(json!({"sid": "XE"}));
    let ends = [(oracle, iceberg(rest)), (sql_server, iceberg(jdbc)), (postgres(), parquet.clone()), (by_sid, parquet)];
    let jobs = ends.map(|(source, destination)| job(source, destination, tables.clone()));
    let with_many_keys = job_with_many_keys();
    fuzz::exports(Tool::Olake, &Vec::from_iter(jobs.iter().chain([&with_many_keys]).map(|files| &files[..])));
}
